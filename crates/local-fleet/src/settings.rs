//! The settings files of the services, and the overrides that go over them.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use toml::{Table, Value, toml};

use crate::{
    Process, Service, Workload,
    authority::{self, Identity},
    files,
    layout::Layout,
    minio, objects, postgres,
    record::Record,
};

pub(crate) fn write_for_migration(layout: &Layout, record: &Record, service: Service) -> Result<PathBuf> {
    write(layout.migration_settings(service), service, &login(layout, record, &service.owner_role()))
}

pub(crate) fn write_for_replica(layout: &Layout, record: &Record, service: Service, replica: usize) -> Result<PathBuf> {
    let listen = record.address(Process::Service(service, replica)).to_string();
    let [journal, audit] = [Service::Journal, Service::Audit].map(|peer| record.url(Process::Service(peer, 0)));
    let workloads: Vec<_> = Workload::standard().chain(record.workloads.clone()).map(listed).collect();
    let mut settings = toml! {
        listen = listen
        workloads = workloads

        [peers]
        journal = journal
        audit = audit
    };
    if service == Service::Retrieval {
        let broker = record.url(Process::Service(Service::CredentialBroker, 0));
        merge(&mut settings, toml! { peers = { credential_broker = broker } });
    }
    merge(&mut settings, login(layout, record, &service.role()));
    merge(&mut settings, own_section(layout, record, service)?);

    let path = layout.overrides(service);
    if let Some(text) = files::read_if_present(&path)? {
        merge(&mut settings, text.parse().with_context(|| format!("{} is not TOML", path.display()))?);
    }
    write(layout.settings(service, replica), service, &settings)
}

pub(crate) fn write_overrides(layout: &Layout, overrides: &[(Service, Table)]) -> Result<()> {
    for service in Service::ALL {
        let mut tables = overrides.iter().filter(|(named, _)| *named == service).map(|(_, table)| table.clone());
        if let Some(mut merged) = tables.next() {
            tables.for_each(|table| merge(&mut merged, table));
            files::write(&layout.overrides(service), &toml::to_string(&merged)?)?;
        }
    }
    Ok(())
}

fn write(path: PathBuf, service: Service, settings: &Table) -> Result<PathBuf> {
    let notice = format!("# Written again at each start. Changes to how it serves go in overrides/{service}.toml.");
    files::write(&path, &format!("{notice}\n\n{}", toml::to_string(settings)?))?;
    Ok(path)
}

fn login(layout: &Layout, record: &Record, role: &str) -> Table {
    let Identity { certificate, key, ca } = Identity::of_role(layout, role);
    let certificate = text(&certificate);
    let key = text(&key);
    let ca = text(&ca);
    let url = postgres::url(record, role);
    toml! {
        [tls]
        certificate = certificate
        key = key
        ca = ca

        [database]
        url = url
    }
}

fn listed(Workload { name, role, tenants }: Workload) -> Table {
    let uri = authority::uri(&name);
    toml! {
        uri = uri
        role = role
        tenants = tenants
    }
}

fn own_section(layout: &Layout, record: &Record, service: Service) -> Result<Table> {
    Ok(match (service, &record.models) {
        (Service::Journal, _) => {
            let url = record.url(Process::Valkey);
            let ledger = objects::folder_url(&layout.ledger())?.to_string();
            let mut section = toml! {
                [service.ledger]
                url = ledger

                [service.valkey]
                url = url
            };
            merge(&mut section, objects_section(layout, record, service)?);
            section
        }
        (Service::Retrieval, Some([model, reranker])) => {
            let folder = text(model);
            let reranker = text(reranker);
            let library = text(&record.tools.onnx_runtime());
            toml! {
                [service.model]
                folder = folder
                reranker = reranker
                onnx_runtime = library
            }
        }
        (Service::SandboxSnapshot, _) => objects_section(layout, record, service)?,
        (Service::CredentialBroker, _) => {
            let origins = record.origins.clone();
            let mut section = toml! {
                [service.egress]
                origins = origins
            };
            if record.vault.is_some() {
                let url = record.url(Process::Vault);
                let ca = text(&Identity::named(layout, service.name()).ca);
                let vault = toml! {
                    [service.vault]
                    url = url
                    ca = ca
                };
                merge(&mut section, vault);
            }
            section
        }
        (Service::Audit, _) => {
            let keys = text(&layout.checkpoint_keys());
            let mut section = objects_section(layout, record, service)?;
            merge(&mut section, toml! { service = { checkpoint_keys = keys } });
            section
        }
        (Service::Retrieval, None) => Table::new(),
    })
}

/// Returns the contents of the file that the option `--stores` would name for this fleet.
pub(crate) fn for_operator(layout: &Layout, record: &Record) -> Result<String> {
    let database = postgres::url_with_identity(layout, record, authority::SUPERUSER);
    let tools = text(&record.tools.bin());
    let objects = objects_section(layout, record, Service::Journal)?["service"]["objects"].clone();
    let Identity { certificate, key, ca } = Identity::of_role(layout, &Service::Journal.role());
    let certificate = text(&certificate);
    let key = text(&key);
    let ca = text(&ca);
    let url = record.url(Process::Valkey);
    let ledger = objects::folder_url(&layout.ledger())?.to_string();
    Ok(toml::to_string(&toml! {
        database = database
        tools = tools
        objects = objects
        ledger = { url = ledger }
        valkey = { url = url, ca = ca, certificate = certificate, key = key }
    })?)
}

fn objects_section(layout: &Layout, record: &Record, service: Service) -> Result<Table> {
    if record.minio.is_none() {
        let url = objects::folder_url(&layout.objects())?.to_string();
        return Ok(toml! {
            [service.objects]
            url = url
        });
    }
    let url = format!("s3://{}", minio::BUCKET);
    let endpoint = record.url(Process::Minio);
    let region = minio::REGION;
    let ca = text(&Identity::named(layout, service.name()).ca);
    let credentials = text(&layout.minio_credentials());
    Ok(toml! {
        [service.objects]
        url = url
        ca = ca
        credentials = credentials

        [service.objects.options]
        aws_endpoint = endpoint
        aws_region = region
    })
}

fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

/// Merges `over` into `base`. Tables merge key by key. Any other value, an array too, replaces what was there.
fn merge(base: &mut Table, over: Table) {
    for (key, value) in over {
        match (base.get_mut(&key), value) {
            (Some(Value::Table(base)), Value::Table(over)) => merge(base, over),
            (_, value) => drop(base.insert(key, value)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_override_keeps_its_neighbours_and_replaces_arrays() -> Result<()> {
        let mut settings = "list = [1, 2]\ndatabase = { url = 'kept', connections = 16 }".parse()?;
        merge(&mut settings, "list = [3]\ndatabase.connections = 2".parse()?);
        assert_eq!(settings, "list = [3]\ndatabase = { url = 'kept', connections = 2 }".parse()?);
        Ok(())
    }
}

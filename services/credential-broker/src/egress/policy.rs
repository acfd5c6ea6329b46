//! Which addresses the broker may connect to.

use std::{
    collections::HashMap,
    error::Error,
    fmt,
    net::{IpAddr, Ipv4Addr, SocketAddr},
    sync::{Arc, LazyLock},
};

use ipnet::IpNet;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};

type Networks = LazyLock<Vec<IpNet>>;

fn networks(list: &str) -> Vec<IpNet> {
    list.split_whitespace().map(|network| network.parse().expect("the network is valid")).collect()
}

/// The addresses at which clouds serve a machine's own credentials. They stay closed even to an origin that the
/// operator has listed.
static METADATA: Networks = LazyLock::new(|| {
    networks("169.254.0.0/16 fe80::/10 100.100.100.200/32 168.63.129.16/32 fd00:ec2::/32 fd20:ce::/32")
});

/// IANA's special-purpose ranges. In IPv6, only 2000::/3 is public at all.
static NOT_PUBLIC: Networks = LazyLock::new(|| {
    networks(
        "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 172.16.0.0/12 192.0.0.0/24 192.0.2.0/24 192.88.99.0/24
         192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 224.0.0.0/3
         ::/3 4000::/2 8000::/1 2001::/23 2001:db8::/32 2002::/16 3fff::/20",
    )
});

/// Resolves host names, and gives the HTTP client only the addresses that it has checked.
#[derive(Clone)]
pub struct Policy {
    /// True if this policy is for the origins that the operator listed in the settings, whose addresses need not be
    /// public.
    pub named: bool,
    pub networks: Arc<[IpNet]>,
    pub hosts: Arc<HashMap<String, Vec<IpAddr>>>,
}

impl Policy {
    pub fn allows(&self, address: IpAddr) -> bool {
        let address = match address.to_canonical() {
            // NAT64 carries an IPv4 address in its last 32 bits.
            IpAddr::V6(six) if six.segments()[..6] == [0x64, 0xff9b, 0, 0, 0, 0] => {
                Ipv4Addr::from_bits(six.to_bits() as u32).into()
            }
            address => address,
        };
        let within = |networks: &[IpNet]| networks.iter().any(|network| network.contains(&address));
        within(&self.networks) || !within(&METADATA) && (self.named || !within(&NOT_PUBLIC))
    }
}

#[derive(Debug)]
pub struct Refused;

impl fmt::Display for Refused {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("no address is allowed")
    }
}

impl Error for Refused {}

impl Resolve for Policy {
    fn resolve(&self, name: Name) -> Resolving {
        let policy = self.clone();
        Box::pin(async move {
            let mut addresses = match policy.hosts.get(name.as_str()) {
                Some(fixed) => fixed.clone(),
                None => tokio::net::lookup_host((name.as_str(), 0)).await?.map(|found| found.ip()).collect(),
            };
            addresses.retain(|address| policy.allows(*address));
            if addresses.is_empty() {
                return Err(Refused.into());
            }
            Ok(Box::new(addresses.into_iter().map(|address| SocketAddr::new(address, 0))) as Addrs)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn policy(named: bool, allowed: &str) -> Policy {
        Policy { named, networks: networks(allowed).into(), hosts: Arc::default() }
    }

    fn allowed(policy: &Policy, addresses: &'static str) -> Vec<&'static str> {
        addresses.split_whitespace().filter(|address| policy.allows(address.parse().unwrap())).collect()
    }

    const PRIVATE: &str =
        "0.0.0.0 10.1.2.3 100.64.0.1 127.0.0.1 172.31.0.1 192.168.1.1 224.0.0.1 255.255.255.255 :: ::1
                           fc00::1 ff02::1 ::ffff:10.0.0.1 64:ff9b::7f00:1 2002:7f00:1:: 2001::1 ::10.0.0.1";
    const LINK_LOCAL: &str =
        "169.254.169.254 ::ffff:169.254.169.254 64:ff9b::a9fe:a9fe fe80::1 fd00:ec2::254 168.63.129.16";

    #[test]
    fn only_public_addresses_are_allowed_by_default() {
        let public = "8.8.8.8 172.32.0.1 100.128.0.1 2606:4700::1 ::ffff:8.8.8.8 64:ff9b::808:808";
        assert_eq!(allowed(&policy(false, ""), public).len(), 6);
        assert_eq!([PRIVATE, LINK_LOCAL].map(|addresses| allowed(&policy(false, ""), addresses).len()), [0, 0]);
    }

    #[test]
    fn an_operator_opens_a_network_or_an_origin_and_an_origin_never_opens_link_local() {
        assert_eq!(allowed(&policy(false, "10.0.0.0/8"), PRIVATE), ["10.1.2.3", "::ffff:10.0.0.1"]);
        assert_eq!(allowed(&policy(true, ""), PRIVATE).len(), PRIVATE.split_whitespace().count());
        assert_eq!(allowed(&policy(true, ""), LINK_LOCAL), [""; 0]);
    }

    #[tokio::test]
    async fn a_name_with_both_kinds_of_address_gives_only_the_allowed() {
        let both = ["10.0.0.1", "8.8.8.8"].map(|address| address.parse().unwrap());
        let policy = Policy { hosts: Arc::new([("mixed.test".into(), both.into())].into()), ..policy(false, "") };
        let resolved = policy.resolve("mixed.test".parse().unwrap()).await.unwrap();
        assert_eq!(Vec::from_iter(resolved.map(|found| found.ip())), both[1..]);
    }
}

//! Reads a certificate's validity period, URI and purposes.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rustls::pki_types::CertificateDer;
use x509_parser::{extensions::GeneralName, parse_x509_certificate, time::ASN1Time};

const EARLIEST_WARNING: Duration = Duration::from_secs(90 * 24 * 3600);

/// The period in which a certificate is valid.
#[derive(Clone, Copy, Debug)]
pub struct Validity {
    pub from: SystemTime,
    pub until: SystemTime,
}

impl Validity {
    /// Returns the validity of the chain's certificate that expires first, or `None` if none can be parsed.
    pub fn of_chain(chain: &[CertificateDer<'_>]) -> Option<Self> {
        chain.iter().filter_map(Self::of).min_by_key(|validity| validity.until)
    }

    /// Returns the validity of the authority that issued the chain. A renewed authority may be listed twice, and then
    /// the later expiry counts.
    pub(crate) fn of_issuer(chain: &[CertificateDer<'_>], authorities: &[CertificateDer<'_>]) -> Option<Self> {
        let (_, last) = parse_x509_certificate(chain.last()?).ok()?;
        let issued_it = |authority: &&CertificateDer<'_>| {
            parse_x509_certificate(authority)
                .is_ok_and(|(_, authority)| [last.issuer(), last.subject()].contains(&authority.subject()))
        };
        authorities.iter().filter(issued_it).filter_map(Self::of).max_by_key(|validity| validity.until)
    }

    fn of(certificate: &CertificateDer<'_>) -> Option<Self> {
        let (_, certificate) = parse_x509_certificate(certificate).ok()?;
        let time = |time: ASN1Time| UNIX_EPOCH + Duration::from_secs(time.timestamp().max(0).unsigned_abs());
        Some(Self { from: time(certificate.validity().not_before), until: time(certificate.validity().not_after) })
    }

    pub fn lifetime(self) -> Duration {
        self.until.duration_since(self.from).unwrap_or_default()
    }

    /// Returns the time until the certificate expires, which is zero once it has.
    pub fn remaining(self) -> Duration {
        self.until.duration_since(SystemTime::now()).unwrap_or_default()
    }

    /// Returns whether a renewal is overdue. Issuers renew with a third of the lifetime left, so a certificate that is
    /// down to a fifth was missed.
    pub(crate) fn is_due(self) -> bool {
        self.remaining() < EARLIEST_WARNING.min(self.lifetime() / 5)
    }
}

/// The certificate's URI, unless it has none or several.
pub fn sole_uri<'a>(certificate: &'a CertificateDer<'_>) -> Option<&'a str> {
    let (_, certificate) = parse_x509_certificate(certificate).ok()?;
    let names = certificate.subject_alternative_name().ok()??;
    let mut uris = names.value.general_names.iter().filter_map(|name| match name {
        GeneralName::URI(uri) => Some(*uri),
        _ => None,
    });
    uris.next().filter(|_| uris.next().is_none())
}

/// Returns whether the certificate allows server authentication. One that lists no purposes allows any.
pub fn may_serve(certificate: &CertificateDer<'_>) -> bool {
    parse_x509_certificate(certificate).is_ok_and(|(_, certificate)| {
        certificate
            .extended_key_usage()
            .is_ok_and(|purposes| purposes.is_none_or(|purposes| purposes.value.server_auth))
    })
}

//! The CA's Secret, and how it moves on without a failed call.
//!
//! A new CA enters the Secret, with the old one as *retiring*, and both are trusted. Each replica
//! goes on serving the old one's certificate until the new CA has been trusted for a while. The
//! old CA leaves once every replica has moved.

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::jiff::{SignedDuration, Timestamp};

use super::{Authority, Certificate, Error};

/// How long every API server is given to see a changed `caBundle`.
const SETTLE: SignedDuration = SignedDuration::from_secs(5);

/// The Secret's data: `ca.crt` and `ca.key` sign, and `retiring.crt` is still trusted.
#[derive(Clone, PartialEq, Eq)]
pub struct Keyring {
    pub signer: Authority,
    retiring: Vec<Certificate>,
}

impl Keyring {
    pub fn parse<'a>(data: impl Fn(&str) -> Option<&'a [u8]>) -> Option<Self> {
        let signer = Authority::parse(data("ca.crt")?, data("ca.key")?)?;
        Some(Self {
            signer,
            retiring: Certificate::bundle(data("retiring.crt").unwrap_or_default()),
        })
    }

    pub fn data(&self) -> BTreeMap<&'static str, String> {
        BTreeMap::from([
            ("ca.crt", self.signer.certificate.pem()),
            ("ca.key", self.signer.key_pem().to_owned()),
            ("retiring.crt", self.retiring.iter().map(Certificate::pem).collect()),
        ])
    }

    /// What every entry's `caBundle` should be.
    pub fn bundle(&self) -> String {
        std::iter::once(&self.signer.certificate)
            .chain(&self.retiring)
            .map(Certificate::pem)
            .collect()
    }
}

/// What the Secret should become, if it should change. `stored` is `None` where it is absent or
/// corrupt; replicas may then still be serving under any CA that is `trusted`.
pub fn next(
    stored: Option<&Keyring>,
    trusted: &[Certificate],
    all_moved: bool,
    lifetime: Duration,
    now: Timestamp,
) -> Result<Option<Keyring>, Error> {
    let old = match stored {
        Some(Keyring { signer, retiring }) if !signer.certificate.is_due(lifetime, now) => {
            let done = !retiring.is_empty()
                && all_moved
                && now.duration_since(signer.certificate.issued) > SETTLE * 2;
            return Ok(done.then(|| Keyring { signer: signer.clone(), retiring: Vec::new() }));
        }
        Some(keyring) => {
            std::iter::once(&keyring.signer.certificate).chain(&keyring.retiring).cloned().collect()
        }
        None => trusted.to_vec(),
    };
    let retiring = old.into_iter().filter(|certificate| certificate.expires > now).collect();
    Ok(Some(Keyring { signer: Authority::generate(lifetime, now)?, retiring }))
}

/// The certificate that a replica serves, and the CA that signed it.
pub struct Serving {
    pub leaf: Certificate,
    pub issuer: Certificate,
}

/// Whether a replica should now sign itself a certificate with `signer`, which every entry has
/// trusted since `trusted_since`.
pub fn should_issue(
    serving: Option<&Serving>,
    signer: &Certificate,
    trusted: &[Certificate],
    trusted_since: Option<Timestamp>,
    leaf_lifetime: Duration,
    now: Timestamp,
) -> bool {
    match (serving, trusted_since) {
        (Some(serving), _) if serving.issuer == *signer => serving.leaf.is_due(leaf_lifetime, now),
        (_, None) => false,
        (None, Some(_)) => true,
        (Some(Serving { leaf, issuer }), Some(since)) => {
            let works = trusted.contains(issuer) && leaf.expires.min(issuer.expires) > now + SETTLE;
            !works || now.duration_since(since) >= SETTLE
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CA: Duration = Duration::from_mins(2);
    const LEAF: Duration = Duration::from_secs(30);

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(1_800_000_000 + second).unwrap()
    }

    /// One replica, and an API server that sees each `caBundle` three seconds late.
    #[test]
    fn the_served_certificate_is_valid_and_trusted_in_every_second() {
        let (mut stored, mut serving, mut since) = (None::<Keyring>, None::<Serving>, None);
        let mut bundles: Vec<Vec<Certificate>> = Vec::new();
        let mut signers = std::collections::BTreeSet::new();
        for second in 0..400 {
            let now = at(second);
            if second == 205 {
                stored = None;
            }
            let trusted = bundles.last().cloned().unwrap_or_default();
            let moved = stored
                .as_ref()
                .zip(serving.as_ref())
                .is_some_and(|(stored, serving)| serving.issuer == stored.signer.certificate);
            stored = next(stored.as_ref(), &trusted, moved, CA, now).unwrap().or(stored);
            let keyring = stored.as_ref().unwrap();
            let signer = &keyring.signer.certificate;
            since = trusted.contains(signer).then(|| since.unwrap_or(now));
            if should_issue(serving.as_ref(), signer, &trusted, since, LEAF, now) {
                let leaf =
                    keyring.signer.issue(&["a.svc".to_owned()], LEAF, now).unwrap().certificate;
                serving = Some(Serving { leaf, issuer: signer.clone() });
                signers.insert(signer.id());
            }
            bundles.push(Certificate::bundle(keyring.bundle().as_bytes()));
            if second > 3 {
                let Serving { leaf, issuer } = serving.as_ref().unwrap();
                assert!(leaf.expires > now && issuer.expires > now, "expired at {second}");
                assert!(
                    bundles[bundles.len() - 4..].iter().all(|bundle| bundle.contains(issuer)),
                    "untrusted at {second}"
                );
            }
        }
        assert_eq!((signers.len(), bundles.last().unwrap().len()), (6, 1));
    }

    #[test]
    fn the_secret_reads_back_unless_its_key_is_anothers() {
        let [a, b] = [(); 2].map(|()| next(None, &[], false, CA, at(0)).unwrap().unwrap());
        let mut data = a.data();
        assert!(Keyring::parse(|key| data.get(key).map(String::as_bytes)) == Some(a));
        data.insert("ca.key", b.signer.key_pem().to_owned());
        assert!(Keyring::parse(|key| data.get(key).map(String::as_bytes)).is_none());
    }
}

//! Self-managed TLS: keeps the CA's Secret, every entry's `caBundle` and this replica's certificate.
//!
//! Every replica does all three, so a new install serves before any leader is elected. Each write
//! is guarded by a resource version, and so has one winner.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwapOption;
use k8s_openapi::ByteString;
use k8s_openapi::jiff::Timestamp;
use rustls::sign::CertifiedKey;
use serde_json::{Value, json};

use super::{NAME, Replica};
use crate::assess::entries::Role;
use crate::assess::state::{Registration, SecretState, Slim};
use crate::cluster::backoff::Backoff;
use crate::cluster::caches::Catalog;
use crate::cluster::resource::{self, MUTATING, Resource, SECRETS, Target};
use crate::cluster::store::{Changes, Store};
use crate::cluster::watch::Source;
use crate::lifecycle::Blocker;
use crate::pki::rotation::{self, Keyring, Serving};
use crate::pki::{self, Certificate};

pub const SECRET: &str = "podgraft-ca";

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Api(#[from] resource::Error),
    #[error(transparent)]
    Pki(#[from] pki::Error),
    #[error("the MutatingWebhookConfiguration {NAME} does not exist; the chart creates it")]
    NotRegistered,
}

pub async fn run(replica: &Replica, served: &ArcSwapOption<CertifiedKey>) -> Infallible {
    let (secrets, changes) = (Store::default(), Arc::new(Changes::default()));
    secrets.report_to(&changes);
    for role in Role::ALL {
        replica.catalog.configurations(role).report_to(&changes);
    }
    let keep = async {
        let (mut keeper, mut backoff) =
            (Keeper { replica, served, serving: None, trusted_since: None }, Backoff::default());
        loop {
            // Renewal goes by the wall clock, which a timer does not follow across a suspend.
            let _ = tokio::time::timeout(Duration::from_secs(1), changes.any()).await;
            if !(secrets.is_synced()
                && Role::ALL.iter().all(|&role| replica.catalog.configurations(role).is_synced()))
            {
                continue;
            }
            match keeper.step(secrets.all().pop().as_deref()).await {
                Ok(()) => backoff = Backoff::default(),
                Err(Error::Api(error)) if error.is_stale() => {}
                Err(error) => {
                    tracing::warn!("{error}");
                    tokio::time::sleep(backoff.next(Backoff::URGENT)).await;
                }
            }
        }
    };
    let watch = Source::new(&replica.client, SECRETS, &replica.settings.namespace)
        .named(SECRET)
        .follow(&secrets);
    tokio::select! { never = watch => never, never = keep => never }
}

struct Keeper<'a> {
    replica: &'a Replica,
    served: &'a ArcSwapOption<CertifiedKey>,
    serving: Option<Serving>,
    /// The signer, and since when every entry has trusted it.
    trusted_since: Option<(Certificate, Timestamp)>,
}

fn keyring(secret: &SecretState) -> Option<Keyring> {
    Keyring::parse(|key| secret.data.get(key).map(|data| &data.0[..]))
}

/// The CAs that every entry trusts.
fn trusted(catalog: &Catalog) -> Vec<Certificate> {
    let configurations = Role::ALL.map(|role| catalog.configuration(role));
    let bundles = configurations
        .iter()
        .flatten()
        .flat_map(|configuration| &configuration.entries)
        .map(|entry| Certificate::bundle(&entry.client_config.ca_bundle.0));
    bundles
        .reduce(|all, next| all.into_iter().filter(|ca| next.contains(ca)).collect())
        .unwrap_or_default()
}

impl Keeper<'_> {
    fn secret(&self) -> Target {
        SECRETS.named(&self.replica.client, &self.replica.settings.namespace, SECRET)
    }

    async fn step(&mut self, secret: Option<&SecretState>) -> Result<(), Error> {
        let registration = self.replica.catalog.registration().ok_or(Error::NotRegistered)?;
        let (stored, trusted, now) =
            (secret.and_then(keyring), trusted(&self.replica.catalog), Timestamp::now());
        // First, since it needs no API server.
        if let Some(stored) = &stored {
            self.serve(stored, &trusted, now)?;
        }
        let signer = stored.as_ref().map(|stored| stored.signer.certificate.id());
        let peers = self.replica.peers.all();
        let all_moved = self.replica.peers.is_synced()
            && peers
                .iter()
                .filter(|peer| peer.is_live(now))
                .all(|peer| Some(&peer.report.issuer) == signer.as_ref());
        match (
            rotation::next(
                stored.as_ref(),
                &trusted,
                all_moved,
                self.replica.settings.ca_lifetime,
                now,
            )?,
            stored,
        ) {
            (Some(next), _) => self.store(&next, secret, &registration).await,
            (None, Some(stored)) => self.publish(&stored).await,
            (None, None) => Ok(()),
        }
    }

    fn serve(
        &mut self,
        keyring: &Keyring,
        trusted: &[Certificate],
        now: Timestamp,
    ) -> Result<(), Error> {
        let Replica { settings, metrics, .. } = self.replica;
        let signer = &keyring.signer.certificate;
        let since = self
            .trusted_since
            .take()
            .filter(|(known, _)| known == signer)
            .map_or(now, |(_, since)| since);
        self.trusted_since = trusted.contains(signer).then(|| (signer.clone(), since));
        let since = self.trusted_since.as_ref().map(|(_, since)| *since);
        if rotation::should_issue(
            self.serving.as_ref(),
            signer,
            trusted,
            since,
            settings.leaf_lifetime,
            now,
        ) {
            let leaf = keyring.signer.issue(
                &[format!("{NAME}.{}.svc", settings.namespace)],
                settings.leaf_lifetime,
                now,
            )?;
            self.served.store(Some(leaf.key));
            tracing::info!(ca = signer.id(), expires = %leaf.certificate.expires, "serving a new certificate");
            for (label, certificate) in [("leaf", &leaf.certificate), ("ca", signer)] {
                metrics
                    .certificate_expiry
                    .get_or_create(&[("certificate", label)])
                    .set(certificate.expires.as_second());
            }
            self.serving = Some(Serving { leaf: leaf.certificate, issuer: signer.clone() });
            self.replica.issuer.send_replace(signer.id());
            self.replica.lifecycle.clear(Blocker::Certificate);
        }
        Ok(())
    }

    async fn store(
        &self,
        keyring: &Keyring,
        current: Option<&SecretState>,
        registration: &Registration,
    ) -> Result<(), Error> {
        let data: serde_json::Map<_, _> = keyring
            .data()
            .into_iter()
            .map(|(key, pem)| (key.to_owned(), json!(ByteString(pem.into_bytes()))))
            .collect();
        // Owned by the configuration, so that it goes with the release.
        let owner = json!({"apiVersion": MUTATING.api_version, "kind": "MutatingWebhookConfiguration", "name": NAME, "uid": registration.uid});
        let mut secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": SECRET, "ownerReferences": [owner]}, "data": data});
        if let Some(current) = current {
            secret["metadata"]["resourceVersion"] = json!(current.resource_version);
            self.secret().merge_patch(&secret).await?;
        } else {
            // With a manager of its own for each try, the second of two racing creations conflicts.
            self.secret()
                .apply(&secret, &format!("podgraft-{}", keyring.signer.certificate.id()), false)
                .await?;
        }
        tracing::info!(ca = keyring.signer.certificate.id(), "wrote the CA's Secret");
        Ok(())
    }

    async fn publish(&self, keyring: &Keyring) -> Result<(), Error> {
        let bundle = ByteString(keyring.bundle().into_bytes());
        for role in Role::ALL {
            let Some(live) = self.replica.catalog.configuration(role) else { continue };
            let wrong = live
                .entries
                .iter()
                .enumerate()
                .filter(|(_, entry)| entry.client_config.ca_bundle != bundle);
            let mut patch: Vec<_> = wrong.map(|(i, _)| json!({"op": "add", "path": format!("/webhooks/{i}/clientConfig/caBundle"), "value": bundle})).collect();
            // Another replica may have acted on a newer Secret than this one's watch has brought.
            if !patch.is_empty()
                && SecretState::decode(&self.secret().get().await?)
                    .ok()
                    .as_ref()
                    .and_then(self::keyring)
                    .as_ref()
                    == Some(keyring)
            {
                patch.insert(0, json!({"op": "replace", "path": "/metadata/resourceVersion", "value": live.resource_version}));
                Resource::from(role)
                    .named(&self.replica.client, "", role.configuration())
                    .json_patch(&Value::Array(patch))
                    .await?;
                tracing::info!(configuration = role.configuration(), "wrote caBundle");
            }
        }
        Ok(())
    }
}

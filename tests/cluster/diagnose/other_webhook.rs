//! Installs `tests/lab/other-webhook`, whole or with a fault built in.

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, date_time_ymd,
};

use crate::harness::*;

const IMAGE: &str = "lab.local/other-webhook:1";
pub const TLS: &str = "OPENSSL-LISTEN:PORT,fork,reuseaddr,verify=0,cert=/tls/crt,key=/tls/key";
pub const PLAIN: &str = "TCP-LISTEN:PORT,fork,reuseaddr";
pub const ANSWER: &str = "EXEC:/bin/other-webhook answer";
pub const HANG: &str = "EXEC:/bin/sleep 60";

/// Where such webhooks run. Their configurations go when it does.
pub struct Others {
    pub namespace: Namespace,
}

impl Others {
    pub fn new(name: &str, labels: &Value) -> Self {
        let root = tempfile::tempdir().unwrap();
        Run::new("tests/lab/other-webhook", "pack").arg(root.path().display()).ok();
        lab("load-image").arg(IMAGE).arg(root.path().display()).ok();
        Self { namespace: Namespace::labelled(name, labels) }
    }

    pub fn webhook(&self, name: &'static str, port: u16) -> Webhook<'_> {
        Webhook::new(&self.namespace, name, port)
    }
}

impl Drop for Others {
    fn drop(&mut self) {
        kubectl("delete validatingwebhookconfigurations -l other-webhook").run();
    }
}

pub fn authority(year: i32) -> CertifiedIssuer<'static, KeyPair> {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, format!("CA of {year}"));
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.not_before = date_time_ymd(year, 1, 1);
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

/// A certificate for `host` from 2021 until that year, and its key, as PEM.
fn issue(ca: &CertifiedIssuer<'_, KeyPair>, host: &str, until: i32) -> (String, String) {
    let mut params = CertificateParams::new([host.to_owned()]).unwrap();
    (params.not_before, params.not_after) = (date_time_ymd(2021, 1, 1), date_time_ymd(until, 1, 1));
    let key = KeyPair::generate().unwrap();
    (params.signed_by(&key, ca).unwrap().pem(), key.serialize_pem())
}

/// A fail-closed webhook on the pods that are labelled with its name. Its objects are open to edits.
pub struct Webhook<'a> {
    namespace: &'a Namespace,
    pub name: &'static str,
    port: u16,
    pub ca: CertifiedIssuer<'static, KeyPair>,
    secret: Value,
    deployment: Value,
    pub service: Value,
    configuration: Value,
}

impl<'a> Webhook<'a> {
    fn new(namespace: &'a Namespace, name: &'static str, port: u16) -> Self {
        let ca = authority(2020);
        let (metadata, labels) = (json!({"name": name}), json!({"app": name}));
        let pod = json!({
            "terminationGracePeriodSeconds": 0,
            "topologySpreadConstraints": [{
                "maxSkew": 1, "topologyKey": "kubernetes.io/hostname",
                "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {"matchLabels": labels},
            }],
            "containers": [{
                "name": "socat", "image": IMAGE, "ports": [{"containerPort": port}],
                "readinessProbe": {"tcpSocket": {"port": port}, "periodSeconds": 2},
                "volumeMounts": [{"name": "tls", "mountPath": "/tls"}],
            }],
            "volumes": [{"name": "tls", "secret": {"secretName": name}}],
        });
        let webhook = Self {
            secret: json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata}),
            deployment: json!({
                "apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata,
                "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}},
            }),
            service: json!({
                "apiVersion": "v1", "kind": "Service", "metadata": metadata,
                "spec": {"selector": labels, "ports": [{"port": 443, "targetPort": port}]},
            }),
            configuration: json!({
                "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
                "metadata": {"name": name, "labels": {"other-webhook": ""}},
                "webhooks": [{
                    "name": format!("{name}.example.com"), "admissionReviewVersions": ["v1"],
                    "sideEffects": "None", "timeoutSeconds": 3,
                    "objectSelector": {"matchLabels": {"webhook": name}},
                    "rules": [{"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}],
                    "clientConfig": {
                        "service": {"name": name, "namespace": namespace.name},
                        "caBundle": BASE64_STANDARD.encode(ca.pem()),
                    },
                }],
            }),
            namespace,
            name,
            port,
            ca,
        };
        webhook.serving(TLS, ANSWER).certified(name, 4000)
    }

    /// Sets socat's two addresses.
    pub fn serving(self, listen: &str, handler: &str) -> Self {
        let command =
            json!(["/bin/socat", listen.replace("PORT", &self.port.to_string()), handler]);
        self.with(|webhook| webhook.pod()["containers"][0]["command"] = command)
    }

    pub fn certified(mut self, service: &str, until: i32) -> Self {
        let (crt, key) = issue(&self.ca, &format!("{service}.{}.svc", self.namespace.name), until);
        self.secret["stringData"] = json!({"crt": crt, "key": key});
        self
    }

    pub fn replicas(self, count: u8) -> Self {
        self.with(|webhook| webhook.deployment["spec"]["replicas"] = json!(count))
    }

    pub fn target_port(self, port: impl Into<Value>) -> Self {
        self.with(|webhook| webhook.service["spec"]["ports"][0]["targetPort"] = port.into())
    }

    pub fn with(mut self, edit: impl FnOnce(&mut Self)) -> Self {
        edit(&mut self);
        self
    }

    pub fn pod(&mut self) -> &mut Value {
        &mut self.deployment["spec"]["template"]["spec"]
    }

    pub fn entry(&mut self) -> &mut Value {
        &mut self.configuration["webhooks"][0]
    }

    pub fn install(&self) {
        let objects = [&self.secret, &self.deployment, &self.service, &self.configuration];
        let objects: Vec<_> =
            objects.into_iter().filter(|object| !object.is_null()).cloned().collect();
        self.namespace.apply(&objects);
    }

    /// Waits until its pods are ready, and listed as the Service's.
    pub fn await_pods(&self) {
        let count = self.deployment["spec"]["replicas"].as_u64().unwrap_or(1).try_into().unwrap();
        self.namespace.ready_pods(self.name, count);
        let slices = format!(
            "/apis/discovery.k8s.io/v1/namespaces/{}/endpointslices?labelSelector=kubernetes.io/service-name={}",
            self.namespace.name, self.name
        );
        eventually("its endpoints", || {
            when(list(&slices), |slices| {
                let endpoints = slices.iter().flat_map(|slice| items(&slice["endpoints"]));
                endpoints.filter(|endpoint| endpoint["conditions"]["ready"] == true).count()
                    == count
            })
        });
    }

    /// What the API server itself makes of a call: the truth that a diagnosis is held to.
    pub fn call(&self) -> Result<(), String> {
        let line = format!("run call --image=none --labels=webhook={} --dry-run=server", self.name);
        let said = self.namespace.kubectl(&line).run().err;
        if said.contains("the other webhook answered") { Ok(()) } else { Err(said) }
    }
}

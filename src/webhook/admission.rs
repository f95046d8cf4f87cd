//! The admission routes. A pod's admission reads caches and calls no API. When in doubt the pod is admitted
//! unchanged, with a warning.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, Path, State};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use http::{HeaderValue, StatusCode, header};

use super::review::{self, Answer, Request};
use crate::api::keys;
use crate::assess::condition::InForce;
use crate::assess::state::NamespaceState;
use crate::cluster::caches::Catalog;
use crate::cluster::store::Changes;
use crate::inject::{Site, graft};
use crate::metrics::Metrics;

/// The API server takes objects of up to 3 MiB, and JSON can be a few times larger than what was sent.
const LARGEST_REVIEW: usize = 16 << 20;
/// How long a pod waits for the watch to bring a namespace that was created just before it.
const NAMESPACE_LAG: Duration = Duration::from_secs(1);

pub struct Admission {
    pub catalog: Arc<Catalog>,
    pub metrics: Arc<Metrics>,
    pub helper_image: String,
    /// Only for `pods/binding`.
    pub client: kube::Client,
}

pub fn router(admission: Admission) -> Router {
    Router::new()
        .route("/pods", post(|State(admission), body| admit(Route::Pods, admission, body)))
        .route("/binding", post(|State(admission), body| admit(Route::Binding, admission, body)))
        .route(
            "/required/{injector}",
            post(|State(admission), Path(injector), body| {
                admit(Route::Required(injector), admission, body)
            }),
        )
        .route("/probe", post(probe))
        .layer(DefaultBodyLimit::max(LARGEST_REVIEW))
        .with_state(Arc::new(admission))
}

fn reply(request: &Request, answer: &Answer) -> Response {
    (
        [(header::CONTENT_TYPE, HeaderValue::from_static("application/json"))],
        answer.write(&request.uid),
    )
        .into_response()
}

enum Route {
    Pods,
    Binding,
    Required(String),
}

async fn admit(route: Route, admission: Arc<Admission>, body: Bytes) -> Response {
    let began = Instant::now();
    let (outcome, response) = match review::read(&body) {
        Ok(request) => {
            let (outcome, answer) = match route {
                Route::Pods => admission.decide(&request).await,
                Route::Binding => Box::pin(admission.label(&request)).await,
                Route::Required(injector) => admission.enforce(&injector, &request).await,
            };
            (outcome, reply(&request, &answer))
        }
        Err(cause) => ("malformed", (StatusCode::BAD_REQUEST, cause).into_response()),
    };
    admission.metrics.admissions.get_or_create(&[("outcome", outcome)]).inc();
    admission.metrics.admission_seconds.observe(began.elapsed().as_secs_f64());
    response
}

/// The connection is closed, so that the next probe has to dial and meets any new firewall rule.
async fn probe(body: Bytes) -> Response {
    match review::read(&body) {
        Ok(request) => {
            let metadata = request.object.as_ref().and_then(|object| object.metadata.as_ref());
            let nonce = metadata
                .and_then(|metadata| metadata.annotations.get(keys::PROBE_NONCE))
                .unwrap_or_default();
            (
                [(header::CONNECTION, "close")],
                reply(&request, &Answer::warning(format!("{}{nonce}", keys::PROBE_REPLY))),
            )
                .into_response()
        }
        Err(cause) => (StatusCode::BAD_REQUEST, cause).into_response(),
    }
}

impl Admission {
    /// The outcome is the label of the metric.
    async fn decide(&self, request: &Request<'_>) -> (&'static str, Answer) {
        let is_new_pod = request.kind.group.is_empty()
            && request.kind.kind == "Pod"
            && request.operation == "CREATE";
        let Some(pod) = request.object.as_ref().filter(|_| is_new_pod) else {
            return (
                "ignored",
                Answer::warning("podgraft injects only when a pod is created".to_owned()),
            );
        };
        let unchanged = |why: &str| {
            tracing::warn!(namespace = &*request.namespace, "admitted a pod unchanged: {why}");
            ("error", Answer::warning(format!("podgraft left this pod unchanged: {why}")))
        };
        let Some(namespace) = self.namespace(&request.namespace).await else {
            return unchanged("it has not yet seen the namespace");
        };
        let injectors = self.catalog.reaching(&request.namespace);
        let site = Site {
            namespace: &namespace.namespace,
            helper_image: &self.helper_image,
            workload: None,
            suspended: self.catalog.is_suspended(),
        };
        let Ok(outcome) = graft(pod, site, &InForce::among(&injectors)) else {
            return unchanged("a field of the pod has the wrong type");
        };
        let label = match (outcome.blocked.is_empty(), outcome.applied.is_empty()) {
            (false, _) => "blocked",
            (true, false) => "injected",
            (true, true) => "unmatched",
        };
        let patch = if outcome.patch.is_empty() {
            Vec::new()
        } else {
            serde_json::to_vec(&outcome.patch).unwrap_or_default()
        };
        (
            label,
            Answer {
                patch,
                warnings: outcome
                    .warnings()
                    .map(|warning| format!("podgraft: {warning}"))
                    .collect(),
                refusal: None,
            },
        )
    }

    pub(super) async fn namespace(&self, name: &str) -> Option<Arc<NamespaceState>> {
        let namespaces = &self.catalog.namespaces;
        if let Some(known) = namespaces.get("", name) {
            return Some(known);
        }
        let changes = Arc::new(Changes::default());
        namespaces.report_to(&changes);
        let arrival = async {
            loop {
                changes.any().await;
                if let Some(known) = namespaces.get("", name) {
                    return known;
                }
            }
        };
        tokio::time::timeout(NAMESPACE_LAG, arrival).await.ok()
    }
}

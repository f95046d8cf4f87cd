//! Reads from the API server's metrics how often it has ignored a failed call to each webhook.

use std::collections::BTreeMap;

use http::Request;
use kube::Client;

use super::{need, read};
use crate::diagnose::facts::Read;

pub async fn ignored_calls(client: &Client) -> Read<BTreeMap<String, f64>> {
    let metrics = read(need("get", "/metrics", None), async {
        let request = Request::get("/metrics").body(Vec::new()).map_err(kube::Error::HttpError)?;
        client.request_text(request).await
    });
    Ok(parse(&metrics.await?))
}

fn parse(metrics: &str) -> BTreeMap<String, f64> {
    let samples = metrics.lines().filter_map(|line| {
        let labels = line.strip_prefix("apiserver_admission_webhook_fail_open_count{name=\"")?;
        // Go prints large counts with an exponent.
        let count: f64 = labels.rsplit(' ').next()?.parse().ok()?;
        Some((labels.split('"').next()?, count))
    });
    let mut counts = BTreeMap::new();
    for (name, count) in samples {
        *counts.entry(name.to_owned()).or_default() += count;
    }
    counts
}

#[cfg(test)]
mod tests {
    #[test]
    fn adds_up_a_webhooks_samples() {
        let metrics = r#"# TYPE apiserver_admission_webhook_fail_open_count counter
apiserver_admission_webhook_fail_open_count{name="a.example.com",type="admit"} 1.5e+06
apiserver_admission_webhook_fail_open_count{name="a.example.com",type="validating"} 2
apiserver_admission_webhook_rejection_count{name="b.example.com"} 7"#;
        assert_eq!(super::parse(metrics), [("a.example.com".to_owned(), 1_500_002.0)].into());
    }
}

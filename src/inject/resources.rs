//! CPU and memory: what podgraft's init containers ask for, and what an addition does to the pod's
//! QoS class and pod-level budget. Every argument is a container's or a pod's `resources`.

use serde_json::{Map, Value};

const NAMES: [&str; 2] = ["cpu", "memory"];

/// A quantity in thousandths, rounded up as Kubernetes rounds.
fn millis(quantity: &Value) -> Option<i128> {
    const SUFFIXES: [(&str, f64); 15] = [
        ("Ki", 1024.0),
        ("Mi", 1_048_576.0),
        ("Gi", 1_073_741_824.0),
        ("Ti", 1_099_511_627_776.0),
        ("Pi", 1_125_899_906_842_624.0),
        ("Ei", 1_152_921_504_606_846_976.0),
        ("n", 1e-9),
        ("u", 1e-6),
        ("m", 1e-3),
        ("k", 1e3),
        ("M", 1e6),
        ("G", 1e9),
        ("T", 1e12),
        ("P", 1e15),
        ("E", 1e18),
    ];
    let amount = quantity.as_f64().or_else(|| {
        let text = quantity.as_str()?;
        let scaled =
            SUFFIXES.iter().find_map(|(suffix, scale)| Some((text.strip_suffix(suffix)?, *scale)));
        let (digits, scale) = scaled.unwrap_or((text, 1.0));
        Some(digits.parse::<f64>().ok()? * scale)
    })?;
    #[expect(
        clippy::cast_possible_truncation,
        reason = "it saturates, far above any real quantity"
    )]
    Some((amount * 1000.0 - 1e-6).ceil().min(1e30) as i128)
}

fn limit(resources: &Value, name: &str) -> Option<i128> {
    millis(&resources["limits"][name])
}

/// A request defaults to the limit.
fn request(resources: &Value, name: &str) -> Option<i128> {
    millis(&resources["requests"][name]).or_else(|| limit(resources, name))
}

/// The container with the highest memory limit, else request; the first on a tie.
pub fn largest(chosen: &[usize], resources: &[Value]) -> usize {
    let size = |index: &usize| {
        let limit = limit(&resources[*index], "memory");
        (limit, limit.or_else(|| request(&resources[*index], "memory")))
    };
    chosen.iter().copied().rev().max_by_key(size).unwrap_or_default()
}

/// The same CPU and memory, and no other resource. What is absent stays absent.
pub fn cpu_and_memory(resources: &Value) -> Map<String, Value> {
    let pick = |side: &str| {
        let amounts = NAMES
            .iter()
            .filter_map(|&name| Some((name.to_owned(), resources[side].get(name)?.clone())));
        Some((
            side.to_owned(),
            Value::Object(Some(amounts.collect::<Map<_, _>>()).filter(|m| !m.is_empty())?),
        ))
    };
    ["limits", "requests"].into_iter().filter_map(pick).collect()
}

fn is_guaranteed(resources: &Value) -> bool {
    NAMES.iter().all(|name| {
        limit(resources, name)
            .is_some_and(|limit| limit > 0 && request(resources, name) == Some(limit))
    })
}

/// Why the pod cannot take these init containers after its own.
pub fn objection(
    pod: &Value,
    regular: &[Value],
    own_init: &[Value],
    added: &[Value],
) -> Option<String> {
    let init = || own_init.iter().chain(added);
    if NAMES.iter().all(|name| request(pod, name).is_none()) {
        let guaranteed =
            regular.iter().chain(own_init.iter().map(|c| &c["resources"])).all(is_guaranteed);
        let demoting =
            added.iter().find(|container| guaranteed && !is_guaranteed(&container["resources"]))?;
        return Some(format!(
            "container {} would cost the pod its Guaranteed QoS class; give it equal requests and limits for cpu and memory",
            demoting["name"]
        ));
    }
    NAMES.into_iter().find_map(|name| {
        let (mut sidecars, mut peak) = (0, 0);
        for container in init() {
            let need = request(&container["resources"], name).unwrap_or(0);
            peak = peak.max(sidecars + need);
            if container["restartPolicy"] == "Always" {
                sidecars += need;
            }
        }
        let total = peak.max(sidecars + regular.iter().filter_map(|own| request(own, name)).sum::<i128>());
        let over_limit = |c: &Value| limit(pod, name).is_some_and(|most| limit(&c["resources"], name) > Some(most));
        (!added.is_empty() && (request(pod, name).is_some_and(|most| total > most) || added.iter().any(over_limit)))
            .then(|| format!("its containers would exceed the pod-level {name} in spec.resources; raise that, or lower theirs"))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn quantities_compare_across_spellings() {
        for (a, b) in [
            (json!("1Gi"), json!("1024Mi")),
            (json!(0.1), json!("100m")),
            (json!("1e3"), json!("1k")),
            (json!("1.1"), json!("1100m")),
        ] {
            assert!(millis(&a).is_some() && millis(&a) == millis(&b), "{a} {b}");
        }
        assert_eq!(millis(&json!("lots")), None);
    }

    #[test]
    fn the_largest_container_is_by_limit_then_request_then_order() {
        let sizes = [
            json!({}),
            json!({"requests": {"memory": "1Gi"}}),
            json!({"requests": {"memory": "2G"}}),
            json!({"limits": {"memory": "64Mi"}, "requests": {"memory": "1Mi"}}),
            json!({"limits": {"memory": "65536Ki"}, "requests": {"memory": "2Mi"}}),
        ];
        assert_eq!(
            [largest(&[0, 1, 2], &sizes), largest(&[0, 1, 2, 3, 4], &sizes), largest(&[0], &sizes)],
            [2, 3, 0]
        );
    }
}

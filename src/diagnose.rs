//! `podgraft diagnose`: walks the path from the API server to a webhook, names the first broken
//! hop and writes the fix.
//!
//! `gather` does all the I/O, changes nothing and returns `facts`. From those, `checks` decides,
//! `fixes` advises and `report` prints, all three pure.

mod checks;
mod facts;
mod finding;
mod fixes;
#[cfg(test)]
mod fixtures;
mod gather;
mod report;

pub use facts::Scope;
pub use fixes::Access;
pub use report::{Detail, Report};

/// Looks once. Fails only when the API server itself cannot be asked.
pub async fn run(
    client: &kube::Client,
    scope: &Scope,
    access: &Access,
) -> Result<Report, gather::Error> {
    let facts = gather::facts(client, scope).await?;
    Ok(Report::new(&facts, scope, access))
}

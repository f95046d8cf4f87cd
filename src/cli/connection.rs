//! The flags by which every cluster command finds its cluster, spelled as kubectl spells them.

use std::path::PathBuf;

use crate::cluster::client;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct Connection {
    /// The kubeconfig file to use
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context to use
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// The namespace; by default the context's
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,
}

impl Connection {
    /// The namespace, if `-n` was given.
    pub fn named_namespace(&self) -> Option<&str> {
        self.namespace.as_deref()
    }

    pub async fn client(&self) -> Result<kube::Client, client::Error> {
        client::connect(
            self.kubeconfig.as_deref(),
            self.context.as_deref(),
            self.namespace.as_deref(),
        )
        .await
    }
}

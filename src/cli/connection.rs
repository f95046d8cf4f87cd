//! The flags by which every cluster command finds its cluster, spelled as kubectl spells them.

use std::path::PathBuf;

use crate::cluster::client;
use crate::diagnose::Access;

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

    /// What a command that is printed for the user must repeat to reach the same cluster.
    pub fn access(&self) -> Access {
        let kubeconfig = self.kubeconfig.as_ref().map(|path| path.display().to_string());
        Access { kubeconfig, context: self.context.clone() }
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

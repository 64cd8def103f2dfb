//! One process's connection to a store, and what it has learned about that store.

pub(super) mod hedging;
mod limiter;
pub(super) mod retry;

use std::sync::Arc;

use shardpack_runtime::Result;
use tokio::sync::Mutex;

use self::hedging::Hedging;
use self::limiter::Limiter;
use super::client::Client;
use super::config::Settings;

pub(super) struct Session {
    pub(super) settings: Arc<Settings>,
    pub(super) hedging: Hedging,
    limiter: Limiter,
    connection: Mutex<Connection>,
}

#[derive(Default)]
struct Connection {
    /// It is made for the first request.
    client: Option<Arc<Client>>,
    /// The region that S3 has sent us to.
    region: Option<String>,
}

impl Session {
    pub(super) fn new(settings: Arc<Settings>) -> Self {
        Self {
            settings,
            hedging: Hedging::new(),
            limiter: Limiter::new(),
            connection: Mutex::default(),
        }
    }

    async fn client(&self) -> Result<Arc<Client>> {
        let mut connection = self.connection.lock().await;
        if let Some(client) = &connection.client {
            return Ok(Arc::clone(client));
        }
        let client = Client::connect(&self.settings, connection.region.as_deref()).await?;
        let client = Arc::new(client);
        connection.client = Some(Arc::clone(&client));
        Ok(client)
    }

    async fn move_to(&self, region: String) {
        let mut connection = self.connection.lock().await;
        if connection.region.as_ref() != Some(&region) {
            connection.client = None;
            connection.region = Some(region);
        }
    }
}

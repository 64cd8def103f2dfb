//! One process's connection to a store, and what it has learned about that store.

pub(super) mod hedging;
mod limiter;
pub(super) mod retry;
mod signing;

use std::sync::Arc;

use shardpack_runtime::Result;
use tokio::sync::{Mutex, OnceCell};

use self::hedging::Hedging;
use self::limiter::Limiter;
use self::signing::SignIn;
use super::client::Client;
use super::config::Settings;
use super::transport::Transport;
use crate::SignInReport;

pub(super) struct Session {
    pub(super) settings: Arc<Settings>,
    pub(super) hedging: Hedging,
    limiter: Limiter,
    sign_in: OnceCell<SignIn>,
    connection: Mutex<Connection>,
}

#[derive(Default)]
struct Connection {
    transport: Option<Transport>,
    /// The unsigned and the signed client, each made for its first request.
    clients: [Option<Arc<Client>>; 2],
    /// The region that S3 has sent us to.
    region: Option<String>,
}

impl Session {
    pub(super) fn new(settings: Arc<Settings>) -> Self {
        Self {
            settings,
            hedging: Hedging::new(),
            limiter: Limiter::new(),
            sign_in: OnceCell::new(),
            connection: Mutex::default(),
        }
    }

    async fn sign_in(&self) -> Result<&SignIn> {
        let start = || async { SignIn::start(&self.settings) };
        self.sign_in.get_or_try_init(start).await
    }

    pub(super) async fn sign_in_report(&self) -> Result<SignInReport> {
        Ok(self.sign_in().await?.report(&self.settings).await)
    }

    async fn client(&self, is_signed: bool) -> Result<Arc<Client>> {
        let tokens = self.sign_in().await?.tokens.as_ref();
        let mut connection = self.connection.lock().await;
        if let Some(client) = &connection.clients[usize::from(is_signed)] {
            return Ok(Arc::clone(client));
        }
        let transport = match &connection.transport {
            Some(transport) => transport.clone(),
            None => Transport::new(&self.settings)?,
        };
        let region = connection.region.as_deref();
        let client = Client::new(&self.settings, &transport, region, tokens, is_signed)?;
        let client = Arc::new(client);
        connection.transport = Some(transport);
        connection.clients[usize::from(is_signed)] = Some(Arc::clone(&client));
        Ok(client)
    }

    async fn move_to(&self, region: String) {
        let mut connection = self.connection.lock().await;
        if connection.region.as_ref() != Some(&region) {
            connection.clients = [None, None];
            connection.region = Some(region);
        }
    }
}

//! The ApplicationMaster's side of its protocol.

use std::time::Duration;

use raddle_config::Address;
use raddle_wire::proto::{
    AllocateRequest, AllocateResponse, AmrmTokenIdentifier, FinalApplicationStatus,
    FinishApplicationMasterRequest, RegisterApplicationMasterRequest, Token,
};
use raddle_wire::{CallError, Credentials, Identifier, Login, Malformed, Protocol};
use tokio::time::sleep;

use crate::Error;
use crate::route::Route;

const PAUSE: Duration = Duration::from_millis(100);

pub struct Master {
    client: Route,
    response_id: i32,
}

impl Master {
    pub(crate) async fn register(schedulers: &[Address], token: Token) -> Result<Self, Error> {
        let mut client = Route::new(schedulers, Protocol::Master, &Login::Token(token));
        let request = RegisterApplicationMasterRequest {
            host: Some("N/A".into()),
            rpc_port: Some(-1),
            ..RegisterApplicationMasterRequest::default()
        };
        client.call(&request).await?;
        Ok(Self { client, response_id: 0 })
    }

    /// For a process that the ResourceManager started as an AM.
    pub async fn register_from_container(scheduler: &Address) -> Result<Self, Error> {
        let file = std::env::var_os("HADOOP_TOKEN_FILE_LOCATION").unwrap_or_default();
        let bytes =
            std::fs::read(file).map_err(Error::io("cannot read the container's token file"))?;
        let token = Credentials::decode(&bytes)?.token_of_kind(AmrmTokenIdentifier::KIND).cloned();
        Self::register(
            std::slice::from_ref(scheduler),
            token.ok_or_else(|| Malformed("it holds no AMRM token".into()))?,
        )
        .await
    }

    pub(crate) async fn allocate(
        &mut self,
        mut request: AllocateRequest,
    ) -> Result<AllocateResponse, Error> {
        request.response_id = Some(self.response_id);
        let mut response = match self.client.call(&request).await {
            // Safe, because a repeated response id only gets the same reply again.
            Err(CallError::NoAnswer { .. }) => self.client.call(&request).await,
            first => first,
        }?;
        self.response_id = response.response_id();
        if let Some(renewed) = response.am_rm_token.take() {
            self.client.set_login(&Login::Token(renewed));
        }
        Ok(response)
    }

    pub async fn unregister(
        &mut self,
        status: FinalApplicationStatus,
        diagnostics: &str,
    ) -> Result<(), Error> {
        let request = FinishApplicationMasterRequest {
            diagnostics: Some(diagnostics.into()),
            tracking_url: None,
            final_application_status: Some(status.into()),
        };
        while !self.client.call(&request).await?.is_unregistered() {
            sleep(PAUSE).await;
        }
        Ok(())
    }
}

//! A Model Context Protocol server on standard input and output. It knows no particular tool.

mod bounds;
mod tool;

use std::sync::Arc;

use rmcp::handler::server::common::reject_cursor;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};

pub use self::bounds::{PAGE_BYTES, json_size};
pub use self::tool::{Answer, Connect, Effect, Route, Tool};
use crate::api::wire::VERSION;
use crate::error::{Error, Reason, Result};

pub struct Server {
    pub instructions: &'static str,
    pub routes: Vec<Route>,
    pub connect: Arc<Connect>,
}

impl Server {
    /// Returns when standard input ends.
    pub fn run(self) -> Result<()> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let served = runtime.block_on(async {
            match self.serve(rmcp::transport::stdio()).await {
                Ok(session) => session.waiting().await.map(drop).map_err(|error| {
                    Error::new(Reason::Internal, format!("the MCP session broke: {error}"))
                }),
                Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
                Err(error) => {
                    Err(Error::new(Reason::BadUsage, format!("no MCP session began: {error}"))
                        .hint("let an MCP client start `wardfs mcp`"))
                }
            }
        });
        // A read of standard input cannot be cancelled.
        runtime.shutdown_background();
        served
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("wardfs", VERSION))
            .with_instructions(self.instructions)
    }

    async fn list_tools(
        &self,
        page: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        reject_cursor(page.as_ref())?;
        let tools = self.routes.iter().map(|route| (route.describe)());
        Ok(ListToolsResult::with_all_items(tools.collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let Some(route) = self.routes.iter().find(|route| route.name == request.name) else {
            let names = Vec::from_iter(self.routes.iter().map(|route| route.name)).join(", ");
            return Err(ErrorData::invalid_params(format!("the tools are {names}"), None));
        };
        let (call, connect) = (route.call, self.connect.clone());
        let arguments = request.arguments.unwrap_or_default();
        let result = tokio::task::spawn_blocking(move || call(arguments, &*connect)).await;
        result.map(Into::into).map_err(|error| ErrorData::internal_error(error.to_string(), None))
    }
}

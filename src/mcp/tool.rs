//! What a tool is, and how its answer or its error reaches the client.

use std::sync::Arc;

use rmcp::model::{self, CallToolResult, ContentBlock, JsonObject, ToolAnnotations};
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::bounds;
use crate::client::Client;
use crate::error::{Error, Reason, Result};

/// Each call connects anew, so the daemon may idle or restart between calls.
pub type Connect = dyn Fn() -> Result<Client> + Send + Sync;

/// The type holds the tool's arguments, and its fields' comments describe them to the model.
pub trait Tool: DeserializeOwned + JsonSchema {
    const NAME: &str;
    const TITLE: &str;
    const DESCRIPTION: &str;
    const EFFECT: Effect;
    type Reply: Serialize + JsonSchema;

    fn call(self, client: &mut Client) -> Result<Answer<Self::Reply>>;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    Reads,
    Adds,
    /// It replaces or removes files.
    Replaces,
}

/// Some clients show a model only the one, some only the other, so each must do alone.
pub struct Answer<T> {
    pub text: String,
    pub reply: T,
}

pub struct Route {
    pub name: &'static str,
    pub(super) describe: fn() -> model::Tool,
    pub(super) call: fn(JsonObject, &Connect) -> CallToolResult,
}

impl Route {
    pub fn to<T: Tool>() -> Self {
        Self { name: T::NAME, describe: describe::<T>, call: call::<T> }
    }
}

fn describe<T: Tool>() -> model::Tool {
    let hints = ToolAnnotations::with_title(T::TITLE)
        .read_only(T::EFFECT == Effect::Reads)
        .destructive(T::EFFECT == Effect::Replaces)
        .open_world(false);
    let settings = SchemaSettings::draft2020_12();
    let input = settings.clone().with_transform(RecursiveTransform(drop_null));
    model::Tool::new(T::NAME, T::DESCRIPTION, schema::<T>(input))
        .with_title(T::TITLE)
        .with_raw_output_schema(schema::<T::Reply>(settings.for_serialize()))
        .with_annotations(hints)
}

/// An optional argument is one that is left out, since not every model's API takes a list of types.
fn drop_null(schema: &mut Schema) {
    if let Some(Value::Array(types)) = schema.get("type").cloned() {
        schema.insert("type".into(), types.into_iter().find(|it| it != "null").into());
        schema.remove("default");
    }
}

/// Without `$ref`, `$schema` and formats such as `uint64`, which not every client knows.
fn schema<T: JsonSchema>(settings: SchemaSettings) -> Arc<JsonObject> {
    let settings = settings.with(|it| (it.inline_subschemas, it.meta_schema) = (true, None));
    let drop_format = |schema: &mut Schema| drop(schema.remove("format"));
    let settings = settings.with_transform(RecursiveTransform(drop_format));
    let mut schema =
        std::mem::take(settings.into_generator().into_root_schema_for::<T>().ensure_object());
    schema.retain(|keyword, _| keyword != "title" && keyword != "description");
    schema.entry("properties").or_insert(json!({}));
    Arc::new(schema)
}

fn call<T: Tool>(arguments: JsonObject, connect: &Connect) -> CallToolResult {
    let tool = serde_json::from_value::<T>(Value::Object(arguments)).map_err(|error| {
        Error::new(Reason::BadUsage, format!("the arguments do not fit: {error}"))
            .hint("see the tool's input schema")
    });
    match tool.and_then(|tool| tool.call(&mut connect()?)) {
        Ok(Answer { text, reply }) => {
            let mut result = CallToolResult::success(vec![ContentBlock::text(bounds::text(text))]);
            result.structured_content = Some(bounds::object(json!(reply)));
            result
        }
        // Only as text: clients hold structured content to the tool's output schema.
        Err(error) => {
            let object = bounds::object(error.to_object(T::NAME));
            CallToolResult::error(vec![ContentBlock::text(object.to_string())])
        }
    }
}

//! Tokens and cost, as events' metadata gives them.

use serde::Serialize;
use serde_json::Value;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Usage {
    pub tokens: u64,
    pub cost: f64,
}

impl Usage {
    /// `tokens` is a number, or an object with a total or with its parts.
    pub fn of(metadata: &Value) -> Self {
        const PARTS: [&str; 4] = ["input", "output", "prompt", "completion"];
        let named =
            |of: &Value, part: &str| of[part].as_u64().or(of[format!("{part}_tokens")].as_u64());
        let sum = |of: &Value| {
            named(of, "total").unwrap_or_else(|| {
                PARTS.iter().filter_map(|part| named(of, part)).fold(0, u64::saturating_add)
            })
        };
        let tokens = match &metadata["tokens"] {
            Value::Null => sum(metadata),
            tokens => tokens.as_u64().unwrap_or_else(|| sum(tokens)),
        };
        let cost = metadata["cost"].as_f64().or(metadata["cost_usd"].as_f64());
        Self { tokens, cost: cost.unwrap_or(0.0) }
    }

    pub fn add(&mut self, more: Self) {
        self.tokens = self.tokens.saturating_add(more.tokens);
        self.cost += more.cost;
    }
}

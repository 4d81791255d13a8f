//! A `rebuild` command has its agent's view, except that it may write what it rebuilds.

use super::{Contract, ViewConfig, WorkspaceConfig};

/// No declared name has a `+`.
const SUFFIX: &str = "+rebuild";

/// The name under which an agent's rebuilds are mounted and recorded.
pub fn rebuilder(agent: &str) -> String {
    format!("{agent}{SUFFIX}")
}

/// The agent that a rebuilder stands for.
pub fn rebuilds_for(name: &str) -> Option<&str> {
    name.strip_suffix(SUFFIX)
}

impl WorkspaceConfig {
    /// With the items that have a `rebuild` made writable in every view; none if there are none.
    /// What is hidden stays so.
    pub fn for_rebuilds(&self) -> Option<Self> {
        self.contract.items.iter().find(|item| item.rebuild.is_some())?;
        let mut config = Self { contract: Contract::default(), ..self.clone() };
        let of_agents = config.agents.values_mut().map(|agent| &mut agent.view);
        of_agents.chain([&mut config.view]).for_each(|view| self.open_up(view));
        Some(config)
    }

    fn open_up(&self, view: &mut ViewConfig) {
        let rebuilt = self.contract.items.iter().filter(|item| item.rebuild.is_some());
        for mut need in rebuilt.map(|item| item.need.clone()).filter(|need| need.is_in_workspace())
        {
            let paths = need.paths_mut().into_iter().filter(|path| path.as_path().is_relative());
            for path in
                paths.filter_map(|path| path.as_path().to_str()).filter(|path| !path.is_empty())
            {
                let exceptions = [format!("!/{path}"), format!("!/{path}/**")];
                view.read_only.extend(exceptions.clone());
                view.ask.extend(exceptions);
                if view.read_write.is_some() || view.default.is_some() {
                    view.read_write.get_or_insert_default().push(format!("/{path}"));
                }
            }
        }
    }
}

//! What the conformance client does in the scenarios of the Skills extension.

use mcp_dial::skills::Skills;
use mcp_dial::{BoxError, Client};

/// Lists the skills and, unless the scenario is about listing alone, uses each as an agent would.
pub async fn operate(client: &Client, scenario: &str) -> Result<(), BoxError> {
    let listing = Skills::new(client.clone()).list().await?;
    if let Some(error) = listing.refused.into_iter().next() {
        return Err(error.into());
    }
    if scenario == "sep-2640-client-no-prefetch" {
        return Ok(());
    }
    for skill in listing.skills {
        skill.load().await?;
        for file in skill.files().unwrap_or_default() {
            skill.read(&file.path).await?;
        }
    }
    Ok(())
}

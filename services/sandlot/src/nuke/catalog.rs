//! What the cleaner covers: as a table, as JSON, and as the page in the docs.

use std::process::ExitCode;

use itertools::Itertools;
use sandlot_nuke::catalog::{self, ResourceType, Service};
use serde_json::{Value, json};

#[derive(clap::Args)]
pub struct CatalogArgs {
    /// Show only these services
    services: Vec<String>,
    /// Print an array with an object for each type
    #[arg(long)]
    json: bool,
    /// Print the coverage page of the docs
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
}

pub fn run_catalog(args: CatalogArgs) -> anyhow::Result<ExitCode> {
    let names: Vec<_> = args.services.iter().map(|name| name.trim().to_lowercase()).collect();
    sandlot_nuke::Scope { services: Some(names.clone()), ..Default::default() }.check()?;
    let services = catalog::services().iter().copied().filter(|one| names.is_empty() || names.contains(&one.name));
    let services: Vec<_> = services.collect();
    sandlot_client::say(if args.json {
        serde_json::to_string_pretty(&services.iter().flat_map(|service| types(service)).map(entry).collect_vec())?
    } else if args.markdown {
        page(&services)
    } else {
        table(&services)
    })?;
    Ok(ExitCode::SUCCESS)
}

fn types(service: &Service) -> impl Iterator<Item = &ResourceType> {
    service.types.iter().filter(|kind| !kind.meter_only)
}

fn tested(kind: &ResourceType) -> &'static str {
    if kind.moto { "moto" } else { "model" }
}

fn entry(kind: &ResourceType) -> Value {
    json!({
        "service": kind.service,
        "type": kind.name,
        "tested": tested(kind),
        "global": kind.home().is_some(),
        "parent": kind.parent().map(|parent| format!("{}.{}", parent.service, parent.name)),
        "setting": kind.is_setting(),
        "metered": kind.is_metered(),
        "stoppable": kind.can_stop(),
        "created_by": kind.creates,
    })
}

fn notes(kind: &ResourceType) -> String {
    let notes = [(kind.is_setting(), "setting"), (kind.is_metered(), "metered"), (kind.can_stop(), "stoppable")];
    notes.iter().filter(|(holds, _)| *holds).map(|(_, note)| note).join(", ")
}

fn totals(services: &[&Service]) -> String {
    let all = services.iter().flat_map(|service| types(service)).collect_vec();
    let exercised = all.iter().filter(|kind| kind.moto).count();
    format!(
        "{} types in {} services: {exercised} exercised against moto, {} only checked against the model.",
        all.len(),
        services.iter().filter(|service| types(service).next().is_some()).count(),
        all.len() - exercised
    )
}

fn table(services: &[&Service]) -> String {
    let rows = services.iter().flat_map(|service| types(service)).collect_vec();
    let service_width = rows.iter().map(|kind| kind.service.len()).chain([7]).max().unwrap_or(0);
    let type_width = rows.iter().map(|kind| kind.name.len()).chain([4]).max().unwrap_or(0);
    let line = |service: &str, kind: &str, tested: &str, notes: &str| {
        format!("{service:service_width$}  {kind:type_width$}  {tested:6}  {notes}").trim_end().to_owned()
    };
    let mut lines = rows.iter().map(|kind| line(&kind.service, &kind.name, tested(kind), &notes(kind)));
    format!("{}\n{}\n\n{}", line("SERVICE", "TYPE", "TESTED", "NOTES"), lines.join("\n"), totals(services))
}

fn page(services: &[&Service]) -> String {
    let row = |service: &&Service| {
        let cell = |moto: bool| {
            let named = types(service).filter(|kind| kind.moto == moto).map(|kind| match notes(kind) {
                notes if notes.is_empty() => kind.name.clone(),
                notes => format!("{} ({notes})", kind.name),
            });
            named.format(", ").to_string()
        };
        let denied =
            service.denied_actions().into_iter().flat_map(|rule| rule.actions).map(|action| format!("`{action}`"));
        format!("| {} | {} | {} | {} |", service.name, cell(true), cell(false), denied.format(" "))
    };
    format!(
        "# Coverage\n\n\
         `sandlot catalog --markdown` writes this page from the [catalog](catalog.md).\n\n\
         {}\n\n\
         None has run against real AWS. **Exercised** means that the tests create one in moto, wipe it, and confirm with\n\
         boto3 that it is gone. **Checked** means that its calls, parameters and paths fit botocore's model of the service.\n\
         A *setting* is put back, not deleted. A *metered* type counts toward estimated spend, and a freeze stops a\n\
         *stoppable* one. Tenants can use no other service that holds anything.\n\n\
         | Service | Exercised | Only checked | Denied to tenants |\n|---|---|---|---|\n{}",
        totals(services),
        services.iter().map(row).join("\n")
    )
}

//! `/conf`: the configuration in force, without its secrets. A standby answers for itself.

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::IntoResponse;
use raddle_config::{Origin, Property, xml_text};
use raddle_types::text;
use serde_json::{Value, json};

use crate::error::{Answer, Error};
use crate::params::{Params, accepts};
use crate::{Web, json};

pub async fn show(State(web): State<Web>, params: Params, headers: HeaderMap) -> Answer {
    let as_json = accepts(&headers, "json");
    let rm = web.handle.active();
    let configuration =
        rm.as_ref().map_or(web.site.settings.configuration.clone(), |rm| rm.configuration());
    let answer = move || {
        let all = configuration.listing(true);
        let find = |name| {
            let missing = || format!("Property {} not found", text::head(name, 300));
            all.iter()
                .find(|it| it.key == name)
                .ok_or_else(|| Error::new(StatusCode::NOT_FOUND, missing()))
        };
        let xml = |body| {
            let prolog = r#"<?xml version="1.0" encoding="UTF-8" standalone="no"?>"#;
            ([(header::CONTENT_TYPE, "text/xml; charset=utf-8")], format!("{prolog}{body}"))
                .into_response()
        };
        Ok(match (params.get("name").map(find).transpose()?, as_json) {
            (Some(one), true) => json::respond(json!({"property": to_json(one)}).to_string()),
            (None, true) => json::respond(
                json!({"properties": Value::from_iter(all.iter().map(to_json))}).to_string(),
            ),
            (Some(one), false) => xml(format!("<configuration>\n{}</configuration>", to_xml(one))),
            (None, false) => xml(format!(
                "<configuration>\n{}</configuration>",
                String::from_iter(all.iter().map(to_xml))
            )),
        })
    };
    match rm {
        Some(rm) => rm.offload(answer).await,
        None => answer(),
    }
}

/// As Hadoop does, it gives a file's name and not its folder.
fn source(property: &Property) -> String {
    match &property.origin {
        Origin::Default => "default".into(),
        Origin::Override => "from command line".into(),
        Origin::File { path, .. } => path.file_name().unwrap_or_default().to_string_lossy().into(),
    }
}

fn to_json(property @ Property { key, value, is_final, .. }: &Property) -> Value {
    let value = value.as_deref().unwrap_or("<redacted>");
    json!({"key": key, "value": value, "isFinal": is_final, "resource": source(property)})
}

fn to_xml(property @ Property { key, value, is_final, .. }: &Property) -> String {
    let [key, value, source] =
        [key, value.as_deref().unwrap_or("******"), &source(property)].map(xml_text);
    format!(
        "<property><name>{key}</name><value>{value}</value><final>{is_final}</final><source>{source}</source></property>\n"
    )
}

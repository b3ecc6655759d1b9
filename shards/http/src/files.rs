//! The console's files, which are part of the binary.

use crate::reply::{Response, respond};

macro_rules! embed {
    ($($name:literal),* $(,)?) => {
        &[$((concat!("/", $name), include_str!(concat!("../console/", $name)))),*]
    };
}

const FILES: &[(&str, &str)] = embed![
    "index.html",
    "icon.svg",
    "style.css",
    "actions.js",
    "api.js",
    "chart.js",
    "dialog.js",
    "dom.js",
    "format.js",
    "live.js",
    "main.js",
    "message.js",
    "obstacles.js",
    "route.js",
    "widgets.js",
    "pages/amqp.js",
    "pages/groups.js",
    "pages/overview.js",
    "pages/pending.js",
    "pages/search.js",
    "pages/topics.js",
    "words/en.js",
    "words/index.js",
    "words/zh.js",
];

pub fn find(path: &str) -> Option<Response> {
    let path = if path == "/" { "/index.html" } else { path };
    let &(_, text) = FILES.iter().find(|(name, _)| *name == path)?;
    let content_type = match path.rsplit_once('.')?.1 {
        "html" => "text/html; charset=utf-8",
        "css" => "text/css; charset=utf-8",
        "svg" => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    Some(respond(content_type, text))
}

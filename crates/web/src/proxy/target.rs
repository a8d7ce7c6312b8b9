//! Which addresses count as an application's pages.

use std::net::IpAddr;

use axum::http::Uri;

/// An AM's word as an HTTP or HTTPS address, if it is one. It may leave out the scheme.
pub fn web_address(text: &str) -> Option<Uri> {
    let uri: Uri = match text.split_once("://") {
        Some((scheme, _)) if !scheme.contains(['/', '?']) => text.parse().ok()?,
        _ if text == raddle_server::links::NONE => return None,
        _ => format!("http://{text}").parse().ok()?,
    };
    let authority = uri.authority()?;
    // This also rules out a user name, and what is left of `javascript:` behind an added scheme.
    let is_plain = match authority.port_u16() {
        Some(port) => authority.as_str() == format!("{}:{port}", authority.host()),
        None => authority.as_str() == authority.host(),
    };
    let is_web = matches!(uri.scheme_str(), Some("http" | "https"));
    (is_web && is_plain && !authority.host().is_empty()).then_some(uri)
}

/// An AM chooses the address, so it must not be one that only the ResourceManager's machine can
/// reach: its loopback services, unless AMs run here too, or a cloud's metadata service.
pub fn may_reach(address: IpAddr, runs_masters: bool) -> bool {
    let is_special = match address.to_canonical() {
        IpAddr::V4(v4) => v4.is_link_local() || v4.is_broadcast() || v4.octets()[0] == 0,
        IpAddr::V6(v6) => {
            v6.is_unicast_link_local()
                || v6.is_unspecified()
                || v6.segments()[..2] == [0xfd00, 0xec2]
        }
    };
    !is_special
        && !address.is_multicast()
        && (runs_masters || !address.to_canonical().is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_web_addresses_pass() {
        for (given, meant) in [
            ("http://am:4040", "http://am:4040/"),
            ("am:4040/ui?x=1", "http://am:4040/ui?x=1"),
            ("https://[::1]:1/a", "https://[::1]:1/a"),
            ("am/login?next=http://b/", "http://am/login?next=http://b/"),
        ] {
            assert_eq!(web_address(given).unwrap().to_string(), meant);
        }
        for text in [
            "javascript:alert(1)",
            "javascript://am/%0aalert(1)",
            "data:text/html,x",
            "file:///etc/passwd",
            "http://user@am/",
            "http://am:99999/",
            "http://am/\r\nX: y",
            "N/A",
            "",
        ] {
            assert_eq!(web_address(text), None, "{text}");
        }
    }

    #[test]
    fn addresses_private_to_this_machine_are_out_of_reach() {
        let reach = |text: &str| [false, true].map(|local| may_reach(text.parse().unwrap(), local));
        for text in ["169.254.0.1", "::ffff:169.254.0.1", "fe80::1", "0.0.0.0", "::", "224.0.0.1"] {
            assert_eq!(reach(text), [false, false], "{text}");
        }
        for text in ["127.0.0.2", "::1", "::ffff:127.0.0.1"] {
            assert_eq!(reach(text), [false, true], "{text}");
        }
        assert_eq!(reach("192.0.2.7"), [true, true]);
    }
}

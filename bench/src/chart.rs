//! Bar charts as SVG. Every scale is linear and starts at zero.

use crate::results::Figure;

const WIDTH: f64 = 720.0;
const LEFT: f64 = 170.0;
const LONGEST_BAR: f64 = 460.0;
const ROW: f64 = 26.0;
const STYLE: &str = "text{font:14px system-ui,sans-serif;fill:#222}.title{font-weight:600}\
    .ours{fill:#b5452b}.theirs{fill:#9aa3ad}line{stroke:#222}";

/// A label, with the least, the median and the greatest sample.
pub type Bar = (&'static str, [f64; 3]);

/// One panel for each figure. A bar is the median, and the line through its end the range.
pub fn bars(panels: &[(Figure, Vec<Bar>)]) -> String {
    let (mut body, mut y) = (String::new(), 0.0);
    for &(Figure(_, title, decimals), ref bars) in
        panels.iter().filter(|(_, bars)| !bars.is_empty())
    {
        y += ROW * 1.2;
        body += &format!("<text class='title' x='12' y='{y:.0}'>{title}</text>\n");
        let top =
            bars.iter().map(|(_, [.., greatest])| *greatest).fold(f64::MIN_POSITIVE, f64::max);
        for (label, values) in bars {
            y += ROW;
            let [from, end, to] = values.map(|value| LEFT + value / top * LONGEST_BAR);
            let class = if label.starts_with("raddle") { "ours" } else { "theirs" };
            let (median, middle) = (values[1], y - 5.0);
            body += &format!(
                "<text x='12' y='{y:.0}'>{label}</text>\
                 <rect class='{class}' x='{LEFT}' y='{:.0}' width='{:.1}' height='18'/>\
                 <line x1='{from:.1}' x2='{to:.1}' y1='{middle:.0}' y2='{middle:.0}'/>\
                 <text x='{:.0}' y='{y:.0}'>{median:.decimals$}</text>\n",
                y - 14.0,
                (end - LEFT).max(1.0),
                to + 8.0,
            );
        }
    }
    let height = y + ROW * 0.7;
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{WIDTH}' height='{height:.0}' \
         viewBox='0 0 {WIDTH} {height:.0}'>\n<style>{STYLE}</style>\n\
         <rect width='100%' height='100%' fill='#fff'/>\n{body}</svg>\n"
    )
}

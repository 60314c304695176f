//! BIND's `$GENERATE`.

use crate::quote;

/// One directive can fill a /16.
const MAX_STEPS: u32 = 1 << 16;
const MAX_WIDTH: usize = 255;

/// The values of `start-stop[/step]`.
pub(super) fn range(text: &str) -> Result<impl Iterator<Item = u32> + Clone + use<>, String> {
    let (bounds, step) = text.split_once('/').unwrap_or((text, "1"));
    let (start, stop) = bounds.split_once('-').unwrap_or_default();
    match [start, stop, step].map(str::parse::<u32>) {
        [Ok(start), Ok(stop), Ok(step @ 1..)] if start <= stop && (stop - start) / step < MAX_STEPS => {
            Ok((start..=stop).step_by(step as usize))
        }
        _ => Err(format!(
            "{} is not a rising range such as 1-254 or 1-254/2, of at most {MAX_STEPS} steps",
            quote(text)
        )),
    }
}

/// The template with `value` for each `$` and `${offset,width,base}`.
pub(super) fn expand(template: &str, value: u32) -> Result<String, String> {
    let (mut text, mut rest) = (String::new(), template.trim_matches('"'));
    while let Some((before, after)) = rest.split_once('$') {
        if let Some(literal) = before.strip_suffix('\\') {
            (text, rest) = (text + literal + "$", after);
        } else if let Some(after) = after.strip_prefix('$') {
            (text, rest) = (text + before + "$", after);
        } else {
            let (modifier, after) = match after.strip_prefix('{') {
                Some(inside) => inside.split_once('}').ok_or("a ${ is never closed")?,
                None => ("0", after),
            };
            let bad =
                || format!("{} is not a modifier such as ${{0,3,d}}, or goes below zero", quote(modifier));
            (text, rest) = (text + before + &formatted(modifier, value).ok_or_else(bad)?, after);
        }
        if text.len() > MAX_WIDTH {
            return Err("the name is longer than 255 characters".into());
        }
    }
    Ok(text + rest)
}

fn formatted(modifier: &str, value: u32) -> Option<String> {
    let mut parts = modifier.splitn(3, ',');
    let value = value.checked_add_signed(parts.next()?.parse().ok()?)?;
    let width =
        parts.next().map_or(Some(0), |width| width.parse().ok()).filter(|width| *width <= MAX_WIDTH)?;
    Some(match parts.next().unwrap_or("d") {
        "d" => format!("{value:0width$}"),
        "o" => format!("{value:0width$o}"),
        "x" | "X" => format!("{value:0width$x}"),
        // Nibbles, the lowest first. The width counts the dots, so an even one ends in a dot.
        "n" | "N" => {
            let digits = format!("{value:0count$x}", count = width.div_ceil(2));
            let nibbles = digits.chars().rev().map(String::from).collect::<Vec<_>>().join(".");
            if nibbles.len() < width { nibbles + "." } else { nibbles }
        }
        _ => return None,
    })
}

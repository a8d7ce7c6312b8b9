/// The least, the median and the greatest.
pub fn summary(samples: impl IntoIterator<Item = f64>) -> Option<[f64; 3]> {
    let mut sorted = Vec::from_iter(samples);
    sorted.sort_by(f64::total_cmp);
    let (&least, &greatest) = (sorted.first()?, sorted.last()?);
    Some([least, f64::midpoint(sorted[(sorted.len() - 1) / 2], sorted[sorted.len() / 2]), greatest])
}

/// "12 (9 to 30)": the median, and the least and greatest.
pub fn spread(samples: impl IntoIterator<Item = f64>, decimals: usize) -> String {
    let Some([least, median, greatest]) = summary(samples) else { return "-".into() };
    format!("{median:.decimals$} ({least:.decimals$} to {greatest:.decimals$})")
}

/// Not a number if there are no samples.
pub fn percentile(samples: &mut [f32], percent: usize) -> f64 {
    match samples.len().checked_sub(1) {
        Some(last) => {
            (*samples.select_nth_unstable_by(last * percent / 100, f32::total_cmp).1).into()
        }
        None => f64::NAN,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_median_of_an_even_number_lies_between_the_middle_two() {
        assert_eq!(spread([30.0, 9.0, 12.0], 0), "12 (9 to 30)");
        assert_eq!(spread([4.0, 1.0, 2.0, 3.0], 1), "2.5 (1.0 to 4.0)");
    }
}

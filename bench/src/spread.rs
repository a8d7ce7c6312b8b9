/// "12 (9 to 30)": the median, and the least and greatest.
pub fn spread(samples: impl IntoIterator<Item = f64>, decimals: usize) -> String {
    let mut sorted = Vec::from_iter(samples);
    sorted.sort_by(f64::total_cmp);
    let (Some(least), Some(greatest)) = (sorted.first(), sorted.last()) else { return "-".into() };
    let median = f64::midpoint(sorted[(sorted.len() - 1) / 2], sorted[sorted.len() / 2]);
    format!("{median:.decimals$} ({least:.decimals$} to {greatest:.decimals$})")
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

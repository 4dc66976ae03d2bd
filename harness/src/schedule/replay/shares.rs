//! How a round's time is shared among the statements that are still open.

/// One of them. Times are in seconds, on all variants together.
pub struct Claim {
    /// The time that the log spends in it.
    pub weight: f64,
    /// The units that hold its sample.
    pub units: Vec<usize>,
    pub most_laps: u32,
}

/// The time that these laps take. Statements that share a unit share its cost.
pub fn cost(claims: &[Claim], laps: &[u32], unit_times: &[f64]) -> f64 {
    let mut most = vec![0; unit_times.len()];
    for (claim, &laps) in claims.iter().zip(laps) {
        claim.units.iter().for_each(|&unit| most[unit] = laps.max(most[unit]));
    }
    most.into_iter().zip(unit_times).map(|(laps, time)| f64::from(laps) * time).sum()
}

/// How often each statement's sample is played, so that all takes about `wanted`. Each gets a lap
/// while that fits in `most`, those first that weigh most for their cost; one always does. Half of
/// the time is then shared equally, since every statement needs a verdict, and half by weight.
pub fn laps(claims: &[Claim], unit_times: &[f64], wanted: f64, most: f64) -> Vec<u32> {
    let lap =
        |claim: &Claim| claim.units.iter().map(|&unit| unit_times[unit]).sum::<f64>().max(1e-6);
    let each = Vec::from_iter(claims.iter().map(lap));
    let mut order = Vec::from_iter(0..claims.len());
    let worth = |at: usize| claims[at].weight / each[at];
    order.sort_by(|&a, &b| worth(b).total_cmp(&worth(a)));
    let (mut first, mut left, mut single) = (vec![0; claims.len()], unit_times.to_vec(), 0.0);
    for &at in &order {
        let more: f64 = claims[at].units.iter().map(|&unit| left[unit]).sum();
        if single + more <= most {
            (first[at], single) = (1, single + more);
            claims[at].units.iter().for_each(|&unit| left[unit] = 0.0);
        }
    }
    if !first.contains(&1) {
        order.first().into_iter().for_each(|&at| first[at] = 1);
        return first;
    }
    // Beside slow statements, quick ones can be measured well at little cost.
    let wanted = wanted.max(1.5 * single).min(most);
    let weights = claims.iter().map(|claim| claim.weight).sum::<f64>().max(f64::MIN_POSITIVE);
    let scaled = |time: f64| {
        Vec::from_iter(claims.iter().zip(&each).zip(&first).map(|((claim, lap), first)| {
            let share = (1.0 / claims.len() as f64).midpoint(claim.weight / weights);
            first * ((time * share / lap) as u32).clamp(1, claim.most_laps)
        }))
    };
    let (mut low, mut high) = (0.0, 64.0 * wanted);
    for _ in 0..16 {
        let middle = f64::midpoint(low, high);
        if cost(claims, &scaled(middle), unit_times) <= wanted {
            low = middle
        } else {
            high = middle
        }
    }
    scaled(low)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_time_is_kept_and_what_weighs_more_gets_more() {
        let mut rng = fastrand::Rng::with_seed(15);
        for _ in 0..200 {
            let times = Vec::from_iter((0..30).map(|_| 1e-4 * 1000_f64.powf(rng.f64())));
            let mut claims = Vec::from_iter((0..rng.usize(1..20)).map(|_| Claim {
                weight: rng.f64(),
                units: rng.choose_multiple(0..30, 3),
                most_laps: rng.u32(1..500),
            }));
            claims.push(Claim { weight: 2.0, units: claims[0].units.clone(), ..claims[0] });
            let most = 0.3 + 2.0 * rng.f64();
            let found = laps(&claims, &times, 1.0, most);
            assert!(cost(&claims, &found, &times) <= most + 1e-9);
            assert!(found[claims.len() - 1] >= found[0] && found.iter().any(|&laps| laps > 0));
            assert!(claims.iter().zip(&found).all(|(claim, &laps)| laps <= claim.most_laps));
        }
    }

    #[test]
    fn a_slow_statement_waits_until_it_fits_or_is_alone() {
        let claim = |unit| Claim { weight: 1.0, units: vec![unit], most_laps: 1000 };
        assert_eq!(laps(&[claim(0), claim(1)], &[9.0, 0.125], 1.0, 2.0), [0, 8]);
        assert_eq!(laps(&[claim(0)], &[9.0], 1.0, 2.0), [1]);
    }
}

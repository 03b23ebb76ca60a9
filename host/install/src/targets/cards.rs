//! The names under which GPUs are sold. `docs/commands.md` says where they come from.

use std::collections::BTreeSet;

use kpack_base::{Error, ErrorKind, Result};

use crate::note::some_of;

/// Each processor's products, the best known first. `|` parts the series, and commas the models
/// that follow a series' name and a colon.
const CARDS: [(&str, &str); 33] = [
    (
        "gfx803",
        "RX: 580, 570, 590, 560, 550, 480, 470, 460, 540, 640, Vega M | R9: Fury, Fury X, Nano | Pro: Duo, WX 7100, WX 5100, WX 4100, WX 3200, WX 3100, WX 2100 | : MI6, MI8",
    ),
    (
        "gfx900",
        "RX: Vega 64, Vega 56 | : MI25, Vega Frontier Edition | Pro: WX 9100, WX 8200, V340, SSG, Vega 64, Vega 56, Vega 48",
    ),
    (
        "gfx902",
        "Ryzen: 2400G, 2200G, 3400G, 3200G, 2200U, 2300U, 2500U, 2700U, 3300U, 3500U, 3700U, 3550H, 3750H | : Vega 11, Vega 10, Vega 8, Vega 6, Vega 3",
    ),
    ("gfx904", "Pro: Vega 20, Vega 16"),
    ("gfx906", ": MI50, MI60, Radeon VII | Pro: VII, Vega II"),
    ("gfx908", ": MI100"),
    ("gfx909", "Ryzen: 3200U, 3250U | : Vega 3"),
    ("gfx90a", ": MI250X, MI210, MI250, MI200"),
    (
        "gfx90c",
        "Ryzen: 5600G, 5700G, 5300G, 5500GT, 5600GT, 4300G, 4350G, 4600G, 4650G, 4700G, 4750G, 4300U, 4500U, 4600U, 4700U, 4800U, 4600H, 4800H, 4900H, 5300U, 5500U, 5600U, 5625U, 5700U, 5800U, 5825U, 5600H, 5800H, 5900HX, 7530U, 7730U | : Vega 8, Vega 7, Vega 6",
    ),
    ("gfx942", ": MI300X, MI300A, MI325X, MI308X, MI300"),
    ("gfx950", ": MI355X, MI350X, MI350"),
    (
        "gfx1010",
        "RX: 5700 XT, 5700, 5600 XT, 5600, 5700M, 5600M | Pro: W5700, W5700X, 5700, 5700 XT",
    ),
    ("gfx1011", "Pro: V520, 5600M"),
    (
        "gfx1012",
        "RX: 5500 XT, 5500, 5500M, 5300, 5300M | Pro: W5500, W5500M, W5500X, 5500 XT, 5500M, 5300, 5300M",
    ),
    ("gfx1013", ": BC-250"),
    ("gfx1030", "RX: 6900 XT, 6800 XT, 6800, 6950 XT | Pro: W6800, V620, W6800X, W6900X"),
    ("gfx1031", "RX: 6700 XT, 6750 XT, 6700, 6750 GRE, 6800M, 6700M, 6850M XT"),
    (
        "gfx1032",
        "RX: 6600, 6600 XT, 6650 XT, 6600M, 6600S, 6650M, 6650M XT, 6700S, 6800S | Pro: W6600, W6600M, W6600X",
    ),
    ("gfx1033", ": Steam Deck"),
    ("gfx1034", "RX: 6500 XT, 6400, 6300, 6500M, 6550M, 6300M | Pro: W6400, W6300, W6500M"),
    (
        "gfx1035",
        ": 680M, 660M | Ryzen: 6600U, 6600H, 6800U, 6800H, 6800HS, 6900HX, 6900HS, 7535U, 7535HS, 7735U, 7735HS",
    ),
    (
        "gfx1036",
        "Ryzen: 7950X, 9950X, 7600, 7600X, 7700, 7700X, 7800X3D, 7900, 7900X, 7900X3D, 7950X3D, 7945HX, 9600X, 9700X, 9800X3D, 9900X, 9900X3D, 9950X3D, 9955HX | : 610M",
    ),
    (
        "gfx1100",
        "RX: 7900 XTX, 7900 XT, 7900 GRE, 7900M | Pro: W7900, W7900 Dual Slot, W7800, W7800 48GB",
    ),
    ("gfx1101", "RX: 7800 XT, 7700 XT, 7700, 7800M | Pro: W7700, V710"),
    (
        "gfx1102",
        "RX: 7600, 7600 XT, 7650 GRE, 7600M, 7600M XT, 7600S, 7700S, 7400 | Pro: W7600, W7500, W7400",
    ),
    (
        "gfx1103",
        ": 780M, 760M, 740M | Ryzen: 7540U, 7640U, 7640HS, 7840U, 7840HS, 7940HS, 8540U, 8640U, 8645HS, 8840U, 8840HS, 8845HS, 8945HS, 8300G, 8500G, 8600G, 8700G, Z1, Z1 Extreme",
    ),
    ("gfx1150", ": 890M, 880M | Ryzen: AI 9 HX 370, AI 9 HX 375, AI 9 365, AI 7 360, Z2 Extreme"),
    ("gfx1151", ": 8060S, 8050S, 8040S | Ryzen: AI Max+ 395, AI Max 390, AI Max 385, AI Max 380"),
    ("gfx1152", ": 860M, 840M | Ryzen: AI 7 350, AI 5 340"),
    ("gfx1153", ": 820M | Ryzen: AI 5 330"),
    ("gfx1200", "RX: 9060 XT, 9060, 9060 XT LP"),
    ("gfx1201", "RX: 9070 XT, 9070, 9070 GRE | AI Pro: R9700, R9700S, R9600D"),
    ("gfx1250", ": MI455X"),
];

/// Words that say nothing about which product is meant.
const FILLER: [&str; 8] =
    ["amd", "radeon", "instinct", "graphics", "gpu", "tm", "ai", "accelerator"];
/// The same in the name of a Ryzen, whose number is enough.
const RYZEN_FILLER: [&str; 8] = ["3", "5", "7", "9", "pro", "h", "hx", "max"];
const SERIES: [&str; 4] = ["rx", "pro", "ryzen", "r9"];
const SHOWN: usize = 8;

fn all() -> impl Iterator<Item = (String, &'static str)> {
    CARDS.into_iter().flat_map(|(processor, products)| {
        products.split(" | ").flat_map(move |series| {
            let (series, models) = series.split_once(": ").unwrap_or_default();
            models
                .split(", ")
                .map(move |model| (format!("{series} {model}").trim().to_owned(), processor))
        })
    })
}

/// A name with only the letters and digits that tell products apart.
fn key_of(name: &str) -> String {
    let lower = name.to_lowercase();
    // A CPU's marketing name may end with its GPU's, as in "w/ Radeon 780M".
    let lower = lower.rsplit(" w/ ").next().unwrap_or_default();
    let mut words = Vec::from_iter(lower.split(|c: char| !c.is_ascii_alphanumeric()));
    let is_ryzen = words.contains(&"ryzen") || words.contains(&"ai");
    let is_card = words.iter().any(|word| word.starts_with("r9"));
    words.retain(|word| !FILLER.contains(word));
    if is_ryzen && !is_card {
        words.retain(|word| !RYZEN_FILLER.contains(word));
    }
    words.concat()
}

fn without_series(key: &str) -> &str {
    SERIES.into_iter().find_map(|series| key.strip_prefix(series)).unwrap_or(key)
}

/// Whether a word that is no card's name was still meant as one, and not as a label.
pub(super) fn looks_like_one(word: &str) -> bool {
    let key = key_of(word);
    let model = without_series(&key).trim_start_matches("mi").trim_start_matches(['w', 'v']);
    key.is_empty() || model.starts_with(|c: char| c.is_ascii_digit())
}

/// The processor of the product with this name. `None` if there is no such product.
pub(super) fn processor_of(name: &str) -> Result<Option<&'static str>> {
    let key = key_of(name);
    let mut found = Vec::from_iter(all().filter(|(card, _)| key_of(card) == key));
    if found.is_empty() {
        found.extend(all().filter(|(card, _)| without_series(&key_of(card)) == key));
    }
    match Vec::from_iter(BTreeSet::from_iter(found.iter().map(|card| card.1)))[..] {
        [] => Ok(None),
        [processor] => Ok(Some(processor)),
        _ => Err(refusal(name, "may mean several GPUs", found)),
    }
}

/// The error for a name that is no product's, with the products that come closest.
pub(super) fn unknown(name: &str) -> Error {
    let key = key_of(name);
    let likeness = |card: &str| {
        let own = key_of(card);
        let common =
            |a: &str, b: &str| a.bytes().zip(b.bytes()).take_while(|(a, b)| a == b).count();
        let model = common(without_series(&own), without_series(&key));
        (model, common(&own, &key))
    };
    let best = all().map(|(card, _)| likeness(&card)).max().unwrap_or_default();
    let near = all().filter(|(card, _)| best.0 > 1 && likeness(card).0 == best.0);
    refusal(name, "is no GPU that this release knows", near.collect())
}

fn refusal(name: &str, what: &str, candidates: Vec<(String, &str)>) -> Error {
    let advice = match &candidates[..] {
        [] => "write a target such as gfx1100 or gfx90a:xnack-, or a card such as \"RX 7900 XTX\""
            .into(),
        _ => {
            let named = candidates.iter().map(|(card, processor)| format!("{card} ({processor})"));
            format!("name one of {}, or a target such as gfx1100", some_of(named, SHOWN))
        }
    };
    Error::new(ErrorKind::InvalidArgument, format!("{:?} {what}; {advice}", name.trim()))
}

/// The best known products with this processor.
pub(super) fn of_processor(processor: &str) -> impl Iterator<Item = String> {
    all().filter(move |card| card.1 == processor).map(|card| card.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_card_is_known_however_it_is_written() {
        for (processor, names) in [
            (
                "gfx1100",
                "RX 7900 XTX,AMD Radeon™ RX 7900 XTX,7900xtx,rx-7900-xtx,Radeon PRO W7900,w7900",
            ),
            (
                "gfx1103",
                "780M,AMD Radeon 780M Graphics,Ryzen 7 PRO 7840U,AMD Ryzen 7 8845HS w/ Radeon 780M Graphics",
            ),
            ("gfx942", "MI300X,AMD Instinct MI300X,mi 300x"),
            ("gfx906", "Radeon VII,Radeon Pro VII"),
            ("gfx1151", "Ryzen AI Max+ 395,RYZEN AI MAX+ PRO 395,8060S"),
            ("gfx1201", "Radeon AI PRO R9700,R9700"),
            ("gfx1102", "RX 7600"),
        ] {
            for name in names.split(',') {
                assert_eq!(processor_of(name).unwrap(), Some(processor), "{name}");
            }
        }
    }

    #[test]
    fn every_name_in_the_table_gives_its_processor_or_is_ambiguous() {
        for (card, processor) in all() {
            match processor_of(&card) {
                Ok(found) => assert_eq!(found, Some(processor), "{card}"),
                Err(_) => assert!(card.starts_with("Vega"), "{card}"),
            }
        }
    }

    #[test]
    fn a_refusal_names_the_candidates() {
        let ambiguous = processor_of("7600").unwrap_err().to_string();
        assert!(
            ambiguous.contains("RX 7600 (gfx1102)") && ambiguous.contains("Ryzen 7600 (gfx1036)")
        );
        assert!(unknown("RX 7900 XTZ").to_string().contains("RX 7900 XTX (gfx1100)"));
    }
}

//! The ways in which corpora name Whisper's languages.

use std::collections::HashMap;
use std::sync::LazyLock;

/// For each language, Whisper's code, and then its other ISO 639 codes and its English names.
const LANGUAGES: &str = "\
    af afr afrikaans; am amh amharic; ar ara arb arabic; as asm assamese; az aze azj azerbaijani; \
    ba bak bashkir; be bel belarusian; bg bul bulgarian; bn ben bengali; bo bod tib tibetan; \
    br bre breton; bs bos bosnian; ca cat catalan valencian; cs ces cze czech; cy cym wel welsh; \
    da dan danish; de deu ger german; el ell gre greek; en eng english; es spa spanish castilian; \
    et est estonian; eu eus baq basque; fa fas per pes persian; fi fin finnish; fo fao faroese; \
    fr fra fre french; gl glg galician; gu guj gujarati; ha hau hausa; haw hawaiian; he heb iw hebrew; \
    hi hin hindi; hr hrv croatian; ht hat haitian haitian_creole; hu hun hungarian; hy hye arm armenian; \
    id ind indonesian; is isl ice icelandic; it ita italian; ja jpn japanese; jw jv jav javanese; \
    ka kat geo georgian; kk kaz kazakh; km khm khmer; kn kan kannada; ko kor korean; la lat latin; \
    lb ltz luxembourgish letzeburgesch; ln lin lingala; lo lao; lt lit lithuanian; lv lav lvs latvian; \
    mg mlg malagasy; mi mri maori; mk mkd macedonian; ml mal malayalam; mn mon khk mongolian; \
    mr mar marathi; ms msa may zlm zsm malay; mt mlt maltese; my mya bur burmese myanmar; \
    ne nep npi nepali; nl nld dut dutch flemish; nn nno nynorsk norwegian_nynorsk; \
    no nor nb nob norwegian; oc oci occitan; pa pan punjabi panjabi; pl pol polish; \
    ps pus pbt pashto pushto; pt por portuguese; ro ron rum romanian moldavian moldovan; ru rus russian; \
    sa san sanskrit; sd snd sindhi; si sin sinhala sinhalese; sk slk slo slovak; sl slv slovenian; \
    sn sna shona; so som somali; sq sqi alb albanian; sr srp serbian; su sun sundanese; sv swe swedish; \
    sw swa swh swahili; ta tam tamil; te tel telugu; tg tgk tajik; th tha thai; tk tuk turkmen; \
    tl tgl fil tagalog filipino; tr tur turkish; tt tat tatar; uk ukr ukrainian; ur urd urdu; \
    uz uzb uzn uzbek; vi vie vietnamese; yi yid yiddish; yo yor yoruba; \
    yue cantonese cantonese_chinese zh_yue; zh zho chi cmn chinese mandarin mandarin_chinese";

static CODES: LazyLock<HashMap<&str, &str>> = LazyLock::new(|| {
    let of_language = |names: &'static str| {
        let code = names.split_whitespace().next().expect("each language has a code");
        names.split_whitespace().map(move |name| (name, code))
    };
    LANGUAGES.split(';').flat_map(of_language).collect()
});

/// Whisper's code for a code, a locale or a name, such as `deu`, `de-AT` or `German`.
pub fn whisper_code(language: &str) -> Option<&'static str> {
    let name = language
        .trim()
        .trim_start_matches("<|")
        .trim_end_matches("|>")
        .to_lowercase()
        .replace(['-', ' '], "_");
    // A locale starts with a code. A name of several words may be of another language than its first.
    let of_locale = name.split_once('_').map(|(code, _)| code).filter(|code| code.len() <= 3);
    CODES.get(name.as_str()).or_else(|| CODES.get(of_locale?)).copied()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn codes_locales_and_names_give_whispers_code() {
        for (code, names) in [
            (Some("de"), &["de", "DE", "deu", "de-AT", "de_de", "German", "<|de|>"][..]),
            (Some("zh"), &["zh-CN", "cmn_hans_cn", "Mandarin Chinese"]),
            (Some("yue"), &["yue_hant_hk", "zh-yue", "Cantonese Chinese"]),
            (Some("no"), &["nb-NO"]),
            (None, &["", "tw", "Swiss German", "Malay Creole", "klingon"]),
        ] {
            names.iter().for_each(|name| assert_eq!(whisper_code(name), code, "{name}"));
        }
    }
}

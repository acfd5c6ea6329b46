//! Keys that identify themselves. The samples are stated apart from the crate's table, and drawn at run time.

use rand::{RngExt, SeedableRng, rngs::StdRng};

use crate::{ALPHANUMERIC, SECRET, URL_CREDENTIAL, assert_leaves, assert_marks, drawn_from, random};

/// In a sample, `[a20]` is 20 characters of the alphabet that [`draw`] calls `a`.
const SAMPLES: &str = "
    A3-[U6]-[U11]-[U5]-[U5]-[U5]  A3-[U6]-[U6]-[U5]-[U5]-[U5]-[U5]  ops_eyJ[b300]==  s-s4t2ud-[h64]  aio_[a28]  p8e-[a32]
    AGE-SECRET-KEY-1[U58]  AIK_SECRET_[a64]  pat[a14].[h64]  LTAI[a20]  ABSK[b127]=  bedrock-api-key-[b600]  ASIA[U16]
    A3T[U17]  apify_api_[a36]  ATATT3[u177]=[U8]  BBDC-[b44]  sc_[a12].[a5].acc-[l12].[b64]  xkeysib-[h64]-[a16]
    bkua_[h40]  csk-[l48]  CCIPAT_[a22]_[h40]  4b1d[a38]  CLOJARS_[h60]  v1.0-[h24]-[h146]  cfut_[a40][h8]  CFPAT-[u43]
    cio[a32]  dapi[h32]  dapi[h32]-2  AstraCS:[a24]:[h64]  dnkey-[U26]-[U52]  ddp_[a36]  dop_v1_[h64]  M[a25].[u6].[u38]
    SWMTKN-1-[l50]-[l25]  dp.pt.[a43]  dp.st.dev_eu.[a43]  sl.u.[u400]  duffel_test_[u43]  dt0c01.[U24].[U64]  EZAK[a54]
    essu_[a100]==  sk_[h48]  EAAM[a180]  [d15]|[u27]  figd_[u40]  FLWSECK_TEST-[h32]-X  FLWSECK_TEST-[h12]  fo1_[u43]
    fm2_[b400]=  fio-u-[u64]  glcbt-64_[u20]  glffct-[u20]  glimt-[u25]  glpat-[u27].[l9]  glpat-[u40].01.[l9]
    glrt-t1_[u30].[l9]  GR1348941[u20]  ya29.c.[u200]  1//0[u100]  AQ.Ab8RN6[u44]  eyJrIjoi[a100]=  glc_[b120]==
    glsa_[a32]_[h8]  pat.[u22].[h24].[a20]  [a14].atlasv1.[u67]  hvb.[u150]  HRKU-AA[u58]  pat-na1-[uuid]  api_org_[a34]
    ico-[a32]  AKCp[a69]  cmVmd[a59]  ZXlKaGJH[a150]  lsv2_pt_[h32]_[h10]  llx-[a48]  live_[h35]  [h32]-us14  key-[h32]
    mlsn.[h64]  sk.[a80].[u22]  [a6]_[a29]_mmk  [a3][d1]Q~[u34]  [a52]JQQJ99[a26]  [b76]+ASt[a6]==  mdb_sa_sk_[u40]
    napi_[l64]  nfp_[a36]  NRAK-[U27]  ntn_[d11][a35]  secret_[a43]  oy2[l43]  nvapi-[u64]  API-[U26]  sha256~[u43]
    pplx-[a48]  pcsk_[a6]_[a63]  access-sandbox-[uuid]  pscale_pw_[u43]  pscale_tkn_[u32]  pscale_oauth_[u64]  phx_[a47]
    PMAK-[h24]-[h34]  pnu_[a36]  pul-[h40]  rdme_[l70]  rnd_[a28]  r8_[a37]  re_[a8]_[a24]  rubygems_[h48]  00D[a12]![u96]
    tk-us-[u48]  SG.[u22].[u43]  sntrys_eyJ[b150]_[b43]  sntryu_[h64]  sm_pat_[a16]  shippo_live_[h40]  shpss_[h32]
    xapp-1-[U11]-[d13]-[h64]  xoxe.xoxp-1-[a164]  xoxe-1-[a146]  xoxd-[a90]%2F[a40]  squ_[h40]  sgp_[h16]_[h40]
    sq0atp-[u22]  sb_secret_[u22]_[u8]  sbp_[h40]  tskey-auth-[a12]-[a32]  tgp_v1_[u43]  SK[h32]  tfp_[a44]_[a14]
    vcp_[a56]  wandb_v1_[a77]  xai-[a80]  t1.[u150].[u86]  1000.[h32].[h32]  zpka_[l32]_[h8]  ewo[a30].ewo[a60].[u43]
";

fn draw(sample: &str, rng: &mut StdRng) -> String {
    let sample = sample.replace("[uuid]", "[h8]-[h4]-[h4]-[h4]-[h12]");
    let mut key = String::new();
    for (i, part) in sample.split(['[', ']']).enumerate() {
        if i % 2 == 0 {
            key.push_str(part);
            continue;
        }
        let alphabet = match &part[..1] {
            "a" => ALPHANUMERIC.to_owned(),
            "b" => format!("{ALPHANUMERIC}+/"),
            "u" => format!("{ALPHANUMERIC}-_"),
            "U" => ALPHANUMERIC.replace(char::is_lowercase, ""),
            "l" => ALPHANUMERIC.replace(char::is_uppercase, ""),
            "h" => "0123456789abcdef".to_owned(),
            "d" => "0123456789".to_owned(),
            other => panic!("no alphabet is called {other}"),
        };
        let length = part[1..].parse().unwrap();
        key.extend((0..length).map(|_| char::from(alphabet.as_bytes()[rng.random_range(..alphabet.len())])));
    }
    key
}

#[test]
fn a_key_of_each_issuer_goes_whole_from_a_sentence() {
    let mut rng = StdRng::seed_from_u64(1);
    let places = ["I tried «K» and got a 401", "«K»", "Use «K».", "(«K»), then", "鍵は«K»です", "x = ['«K»']"];
    let cases =
        SAMPLES.split_whitespace().flat_map(|sample| places.map(|place| place.replace('K', &draw(sample, &mut rng))));
    assert_marks(SECRET, Vec::from_iter(cases));
}

#[test]
fn a_short_key_is_found_wherever_it_starts() {
    let key = format!("AKIA{}", drawn_from("ABCDEFGH234567", 16));
    assert_marks(SECRET, (0..40).map(|offset| format!("{:offset$}«{key}»", "")));
}

#[test]
fn a_teams_webhook_loses_its_path() {
    let path = draw("[uuid]@[uuid]/IncomingWebhook/[h32]/[uuid]", &mut StdRng::seed_from_u64(1));
    assert_marks(URL_CREDENTIAL, [format!("post to https://shop.webhook.office.com/webhookb2/«{path}» now")]);
}

#[test]
fn names_and_data_that_start_like_a_key_stay() {
    assert_leaves([
        "s.getElementsByClassNameNS and rnd_generateUniformDistributions".to_owned(),
        "polar_at_the_end_of_the_long_day, tss_create_thread_local_storage".to_owned(),
        format!("cache-key-{}", drawn_from("0123456789abcdef", 32)),
        format!("{}/EAAA{}+{}", random(20), random(30), random(21)),
        format!("EAAAAAAB{}", random(30)),
        format!("task_{} and dp.pt.{}", random(48), random(12)),
    ]);
}

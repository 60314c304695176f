//! Server cookies (RFC 7873), in the form that other makes of server also use (RFC 9018).

use std::{fmt, hash::Hasher, net::IpAddr};

use serde::Deserialize;
use siphasher::sip::SipHasher24;

/// The client's eight bytes, a version, three reserved bytes, a time and a hash.
pub(crate) type Cookie = [u8; 24];

// Seconds (RFC 9018, 4.3).
const LIFETIME: i32 = 3600;
const CLOCK_SKEW: i32 = 300;

#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct CookieSecret([u8; 16]);

impl CookieSecret {
    pub(crate) fn random() -> Self {
        Self(rand::random())
    }

    pub(crate) fn issue(&self, client_cookie: &[u8; 8], client: IpAddr, now: u32) -> Cookie {
        let mut cookie = [0; 24];
        cookie[..8].copy_from_slice(client_cookie);
        cookie[8] = 1;
        cookie[12..16].copy_from_slice(&now.to_be_bytes());
        let hash = self.hash(&cookie[..16], client);
        cookie[16..].copy_from_slice(&hash.to_le_bytes());
        cookie
    }

    /// Whether we gave `cookie` to `client` lately, which shows that the address is not forged.
    pub(crate) fn accepts(&self, cookie: &[u8], client: IpAddr, now: u32) -> bool {
        let Some((signed @ [_, _, _, _, _, _, _, _, 1, _, _, _, a, b, c, d], hash)) =
            cookie.split_last_chunk()
        else {
            return false;
        };
        let age = now.wrapping_sub(u32::from_be_bytes([*a, *b, *c, *d])).cast_signed();
        (-CLOCK_SKEW..=LIFETIME).contains(&age) && self.hash(signed, client) == u64::from_le_bytes(*hash)
    }

    fn hash(&self, signed: &[u8], client: IpAddr) -> u64 {
        let mut hasher = SipHasher24::new_with_key(&self.0);
        hasher.write(signed);
        match client {
            IpAddr::V4(address) => hasher.write(&address.octets()),
            IpAddr::V6(address) => hasher.write(&address.octets()),
        }
        hasher.finish()
    }
}

impl TryFrom<String> for CookieSecret {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let secret = hex::FromHex::from_hex(text.trim());
        secret.map(Self).map_err(|_| "expected 32 hexadecimal digits, as from `openssl rand -hex 16`")
    }
}

impl fmt::Debug for CookieSecret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("CookieSecret(..)")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_example_of_rfc_9018_holds_for_its_client_and_its_hour() {
        let secret = CookieSecret::try_from("e5e973e5a6b2a43f48e7dc849e37bfcf".to_owned()).unwrap();
        let (client, now) = (IpAddr::from([198, 51, 100, 100]), 1_559_731_985);
        let cookie = secret.issue(&0x2464_c4ab_cf10_c957_u64.to_be_bytes(), client, now);
        assert_eq!(hex::encode(cookie), "2464c4abcf10c957010000005cf79f111f8130c3eee29480");

        let accepted_at =
            [now - 301, now - 300, now + 3600, now + 3601].map(|at| secret.accepts(&cookie, client, at));
        assert_eq!(accepted_at, [false, true, true, false]);
        assert!(!secret.accepts(&cookie, [198, 51, 100, 101].into(), now));
        assert!(!CookieSecret::random().accepts(&cookie, client, now));
    }
}

//! Reads the one question in a DNS query, whatever its type, and nothing that follows it.

use simple_dns::{CLASS, Label, Name, QTYPE, Question, TYPE};

const HEADER_BYTES: usize = 12;
/// The bits that are set in a response, or in anything but an ordinary query.
const NOT_A_QUERY: u8 = 0xf8;
/// A greater length is a pointer to an earlier name, and a query has none.
const LONGEST_LABEL: u8 = 63;
const LONGEST_NAME: usize = 255;

pub struct Query<'a> {
    pub id: u16,
    /// The labels with dots between them. It need not be a host's name.
    pub name: String,
    pub question: Question<'a>,
}

/// None for what is not one question about the internet.
pub fn read(message: &[u8]) -> Option<Query<'_>> {
    let (header, body) = message.split_first_chunk::<HEADER_BYTES>()?;
    let [id_high, id_low, flags, _, 0, 1, ..] = *header else { return None };
    if flags & NOT_A_QUERY != 0 {
        return None;
    }
    let mut labels = Vec::new();
    let mut rest = body;
    while let [length @ 1..=LONGEST_LABEL, after @ ..] = rest {
        let (label, after) = after.split_at_checked(usize::from(*length))?;
        labels.push(label);
        rest = after;
        if body.len() - rest.len() >= LONGEST_NAME {
            return None;
        }
    }
    let [0, type_high, type_low, 0, 1, ..] = *rest else { return None };
    let number = u16::from_be_bytes([type_high, type_low]);
    // The library has no name for some types in use, such as ssh's SSHFP.
    let kind = QTYPE::try_from(number).unwrap_or(QTYPE::TYPE(TYPE::Unknown(number)));
    let name = String::from_utf8_lossy(&labels.join(&b'.')).into_owned();
    let labels = Vec::from_iter(labels.into_iter().map(Label::new_unchecked));
    let question = Question::new(Name::new_with_labels(&labels), kind, CLASS::IN.into(), false);
    Some(Query { id: u16::from_be_bytes([id_high, id_low]), name, question })
}

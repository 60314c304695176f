//! A zone file's words (RFC 1035, 5.1). hickory's parser has no `$GENERATE`, and refuses RFC 2317's names.

use crate::Message;

#[derive(Clone, Copy)]
pub(super) struct Word<'a> {
    pub(super) text: &'a str,
    pub(super) line: usize,
    pub(super) column: usize,
}

impl Word<'_> {
    pub(super) fn say(&self, detail: impl Into<String>) -> Message {
        Message::at(self.line, self.column, detail)
    }
}

/// The words of each directive or record, which parentheses can carry over several lines.
pub(super) fn entries(text: &str) -> impl Iterator<Item = Result<Vec<Word<'_>>, Message>> {
    let mut lines = (1..).zip(text.lines());
    std::iter::from_fn(move || {
        let (mut words, mut open) = (Vec::new(), None);
        for (number, line) in lines.by_ref() {
            if let Err(fault) = split(line, number, &mut words, &mut open) {
                return Some(Err(fault));
            }
            if open.is_none() && !words.is_empty() {
                return Some(Ok(words));
            }
        }
        open.map(|parenthesis: Word| Err(parenthesis.say("this parenthesis is never closed")))
    })
}

fn split<'a>(
    text: &'a str,
    line: usize,
    words: &mut Vec<Word<'a>>,
    open: &mut Option<Word<'a>>,
) -> Result<(), Message> {
    let mut chars = (1..).zip(text.char_indices()).peekable();
    while let Some((column, (start, first))) = chars.next() {
        let mut word = Word { text: "", line, column };
        match first {
            ';' => break,
            '(' if open.replace(word).is_some() => return Err(word.say("parentheses cannot nest")),
            ')' if open.take().is_none() => return Err(word.say("this parenthesis was never opened")),
            '(' | ')' => {}
            first if first.is_whitespace() => {}
            first => {
                let (mut quoted, mut escaped) = (first == '"', first == '\\');
                let ends = |c: char| c.is_whitespace() || matches!(c, ';' | '(' | ')');
                while let Some((_, (_, c))) = chars.next_if(|(_, (_, c))| quoted || escaped || !ends(*c)) {
                    quoted ^= c == '"' && !escaped;
                    escaped = c == '\\' && !escaped;
                }
                if quoted {
                    return Err(word.say("this quote is never closed"));
                }
                word.text = &text[start..chars.peek().map_or(text.len(), |(_, (end, _))| *end)];
                words.push(word);
            }
        }
    }
    Ok(())
}

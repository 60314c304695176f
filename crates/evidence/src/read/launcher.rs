//! The tags that mpirun, srun, pdsh and the like put on each line of a program's output.

/// The text without its tag, if most lines start with one tag and no line starts with another. Output of
/// several machines has several tags, and is left as it is so that it cannot be taken for one machine's.
pub(super) fn without_common_tag(text: String) -> String {
    let filled = || text.lines().filter(|line| !line.trim().is_empty());
    let tags: Vec<&str> = filled().filter_map(|line| Some(split_tag(line)?.0)).collect();
    if tags.len() * 2 <= filled().count() || tags.iter().any(|tag| *tag != tags[0]) {
        return text;
    }
    text.lines().flat_map(|line| [split_tag(line).map_or(line, |(_, rest)| rest), "\n"]).collect()
}

/// Splits `[0]`, `[1,0]<stdout>:`, `[rank0]:`, `0:` or `node1:` from the start of a line.
fn split_tag(line: &str) -> Option<(&str, &str)> {
    let line = line.trim_start();
    let rest = match line.strip_prefix('[') {
        Some(inside) => {
            let rest = inside.split_once(']')?.1;
            let rest = rest.strip_prefix("<stdout>").unwrap_or(rest);
            rest.strip_prefix(':').unwrap_or(rest)
        }
        None => {
            let rest = line.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || "._-".contains(c));
            // The colons of a bus id or a time of day have no space after them.
            rest.strip_prefix(':').filter(|rest| rest.is_empty() || rest.starts_with([' ', '\t']))?
        }
    };
    Some((&line[..line.len() - rest.len()], rest))
}

/// The words of one line of nccl-tests, without any launcher's tags. Each rank has a tag of its own, and
/// since a row is printed in pieces, a tag can also stand in the middle of it.
pub(super) fn nccl_words(line: &str) -> Vec<&str> {
    // The only brackets of nccl-tests' own are around a bus id, which is not needed.
    let mut pieces = line.split('[');
    let outside = pieces
        .next()
        .into_iter()
        .chain(pieces.map(|piece| piece.split_once(']').map_or(piece, |(_, rest)| rest)));
    let after_colons = outside.flat_map(str::split_whitespace).filter_map(|word| word.rsplit(':').next());
    let mut words: Vec<&str> = after_colons.filter(|word| !word.is_empty()).collect();
    // Whatever precedes a comment's `#`, or a row's size, count and type, is a tag of some other form.
    let is_number = |word: &str| word.bytes().all(|byte| byte.is_ascii_digit());
    let starts_row = |[size, count, kind]: &[&str; 3]| {
        is_number(size) && is_number(count) && kind.starts_with(|c: char| c.is_ascii_lowercase())
    };
    let start =
        words.iter().position(|word| *word == "#").or_else(|| words.array_windows().position(starts_row));
    words.drain(..start.unwrap_or(0));
    words
}

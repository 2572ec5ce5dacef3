/** A shape that a token has after a mistake in copying. `what` follows "the token". */
export type Slip = readonly [shape: RegExp, what: string, remedy: string];

/** No issuer makes a token of these shapes, so they need no server to confirm them. */
export const MISCOPIED: readonly Slip[] = [
  [
    /^\s*(?:Authorization:\s*)?Bearer\s/i,
    'starts with the word Bearer',
    'Write the token alone: kubectl adds that word itself.',
  ],
  [/^\s/, 'starts with white space, so the server sees none', 'Remove the space before it.'],
  [/^["'`“‘].*["'`”’]$/, 'has quotes as a part of its text', 'Remove the quotes. With jq, use -r.'],
  [/\S\s+\S/, 'has white space inside, as when a terminal wraps it', 'Write it again, on one line.'],
  [/[^ -~]/, 'holds an invisible or non-ASCII character', 'Copy it again, from a file or a terminal.'],
  [/^ZXlK[\w+/=-]{40,}$/, 'is still encoded in base64, as a Secret stores it', 'Decode it once, with base64 -d.'],
];

const MASK = '[secret]';

// Shorter values would mask ordinary words, and are no protection as secrets anyway.
const SHORTEST_SECRET = 6;

const SHAPES: readonly (readonly [RegExp, string])[] = [
  [/-----BEGIN [A-Z ]*PRIVATE KEY-----[\s\S]*?(?:-----END [A-Z ]*PRIVATE KEY-----|$)/g, MASK],
  [/(?<![\w-])eyJ[\w-]{5,}\.[\w-]*(?:\.[\w-]*)?/g, MASK],
  [/\b(?:k8s-aws-v1\.|ya29\.|dop_v1_|doo_v1_|sha256~|LS0tLS1CRUdJTi)[\w.+/=-]{6,}/g, MASK],
  [/\b(Bearer|Basic) (?=[\w.~+/=-]*[\d._=-][\w=])[\w.~+/=-]{8,}/g, `$1 ${MASK}`],
  [/(:\/\/[^\s/:@]*:)[^\s/]*@/g, `$1${MASK}@`],
  // A value after a telling name: password=x, or "token": "x".
  [/((?:token|secret|password|passwd|(?:access|api)[_-]?key)=)(?![$<[])[^\s&"']+/gi, `$1${MASK}`],
  [/((?:token|secret|password|passwd|key-?data|(?:access|api)[_-]?key)"\s*:\s*")[^"]+/gi, `$1${MASK}`],
];

/** Masks the `known` secrets in outside text, and whatever has the shape of a token, a key or a password. */
export function redact(text: string, known: readonly string[] = []): string {
  const longestFirst = known.filter((value) => value.length >= SHORTEST_SECRET).sort((a, b) => b.length - a.length);
  const withoutKnown = longestFirst.reduce((result, value) => result.replaceAll(value, MASK), text);
  return SHAPES.reduce((result, [shape, replacement]) => result.replace(shape, replacement), withoutKnown);
}

/** Stricter than `redact`. A link stays usable, since a login may need it. */
export function maskPluginText(text: string, known: readonly string[] = []): string {
  const isOpaque = (word: string): boolean => /\d/.test(word) && /[a-z]/i.test(word) && /[a-z\d]{20}/i.test(word);
  return redact(text, known)
    .replace(
      /((?:token|secret|password|(?:access|api|secret)[_-]?key)'?(?::| is)[ \t]+['"]?)(?=\S*[\d_-])[^\s'"]{6,}/gi,
      '$1[secret]',
    )
    .replace(/https?:\/\/\S+|[\w+/=.-]{20,}/g, (word) => (!word.includes('://') && isOpaque(word) ? '[secret]' : word));
}

/** For a report, which is made to be shared. The query of a link may hold a signature or a one-time code. */
export function maskForReport(text: string): string {
  return maskPluginText(text).replace(/https?:\/\/\S+/g, (link) =>
    link.replace(/([?&#][\w.-]+=)[^&#]{8,}/g, '$1[secret]'),
  );
}

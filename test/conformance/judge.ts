import { existsSync, readFileSync } from 'node:fs';
import { isDeepStrictEqual } from 'node:util';

const DEFAULT_EXPECT = {
  exit: 'zero',
  requests: 1,
  server: 'a',
  path: '/version',
  authorization: null,
  // The common name, followed by " (unverified)" if it does not chain to the CA.
  clientCert: null,
  // Header names in lower case without "impersonate-", each with its values in order.
  impersonate: {},
  proxy: null,
};

/** Every way in which `seen` departs from a case's `expect`. */
export function judge({ fails, code, plugin, files = {}, ...request }, seen, { scratch, againstKubectl }) {
  const problems = [];
  const compare = (label, want, got) => {
    if ((want?.anyOf ?? [want]).some((option) => isDeepStrictEqual(option, got))) return;
    problems.push(`${label}: expected ${JSON.stringify(want)}, got ${JSON.stringify(got)}`);
  };
  const compareAll = (prefix, wanted, got) => {
    for (const [key, want] of Object.entries(wanted)) compare(prefix + key, want, got[key]);
  };
  const { exit, requests, ...details } = fails ? { exit: 'non-zero', requests: 0 } : { ...DEFAULT_EXPECT, ...request };

  // Hanging or dying of a signal never counts as a clean refusal.
  compare('exit', exit, seen.signal ?? (seen.code === 0 ? 'zero' : 'non-zero'));
  compare('requests', requests, seen.requests.length);
  if (seen.requests.length > 0) compareAll('', details, seen.requests.at(-1));
  if (plugin || !fails) {
    const { runs = plugin ? 1 : 0, ...received } = plugin ?? {};
    compare('plugin.runs', runs, seen.plugin.runs);
    if (seen.plugin.runs > 0) compareAll('plugin.', received, seen.plugin);
  }
  for (const [name, text] of Object.entries<string>(files)) {
    const file = scratch.path(name);
    if (!existsSync(file) || !readFileSync(file, 'utf8').includes(text)) problems.push(`${name} lacks "${text}"`);
  }
  if (/^\s+at .*:\d+:\d+\)?$/m.test(seen.stderr)) problems.push('stderr holds a stack trace');
  if (seen.stderr.includes('sample-secret')) problems.push('stderr quotes a secret');
  if (fails && againstKubectl && !seen.stderr.includes(fails)) problems.push(`stderr lacks "${fails}"`);
  if (!againstKubectl) compare('code', code, /^error: .* \[([a-z\d-]+)\]$/m.exec(seen.stderr)?.[1]);
  return problems;
}

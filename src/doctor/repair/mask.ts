import { redact } from '../../core/redact.js';
import { printable } from '../../core/text.js';
import { isKubeconfigKey } from '../kubeconfig/keys.js';

/** The keys whose values are never secret, without case or punctuation so that a misspelt one counts too. */
const PUBLIC =
  /^(?:apiversion|kind|name|cluster|user|context|currentcontext|namespace|server|tlsservername|command|interactivemode|provideclusterinfo|insecureskiptlsverify|disablecompression|as)$/;
const PATHS = /^(?:tokenfile|certificateauthority|clientcertificate|clientkey)$/;
const SECRET_NAME = /secret|token|passw|key|credential|pin\b|code\b/i;

/** The lines that may name the value on this one. */
export function linesAround(lines: readonly string[], index: number): readonly string[] {
  return lines.slice(Math.max(index - 2, 0), index + 2);
}

/**
 * One line of YAML or JSON that is safe to show, even if it does not parse. Every word is masked unless it is known
 * to be harmless. `neighbours` are the lines around it, which may say that a bare number is a password.
 */
export function maskLine(line: string, neighbours: readonly string[]): string {
  const [code = '', comment] = line
    .replace(/\r$/, '')
    .slice(0, 2000)
    .split(/(?<!\S)#/);
  const isNearSecret = [line, ...neighbours].some((text) => SECRET_NAME.test(text));
  let key = '';
  const masked = code.replace(/[^\s"',{}[\]]+/g, (word, offset: number) => {
    if (/^[-:|>]+$/.test(word)) return word;
    const name = word.replace(/:$/, '');
    const isKey = word.endsWith(':') || /^["']\s*:/.test(code.slice(offset + word.length));
    const before = key;
    key = isKey ? name.toLowerCase().replace(/[_-]/g, '') : '';
    if (isKey && (isKubeconfigKey(name) || /^[a-zA-Z][a-z]*(?:[A-Z_-][a-z]+)*$/.test(name))) return word;
    const isHarmless =
      PUBLIC.test(before) ||
      (PATHS.test(before) && /[/.]/.test(word) && word.length < 200) ||
      /^(?:--[a-z-]+|null|true|false|yes|no|on|off)$/.test(word) ||
      (/^\d{1,12}$/.test(word) && !isNearSecret);
    return isHarmless ? redact(word).replace(/\/\/[^/]*@/, '//[secret]@') : '[secret]';
  });
  const short = masked.replace(/\[secret\](?: +\[secret\])+/g, '[secret]');
  return printable(comment === undefined ? short : `${short}# ...`, 200);
}

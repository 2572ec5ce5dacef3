// kubectl runs `get-token` before each command, and nearly always the stored token is the answer. The launcher tries
// this first. Whatever is not plainly that case is left to the whole program, which also reports every error.
import { readFileSync } from 'node:fs';
import { createHost } from '../core/host.js';
import { expiryOf, isFresh } from '../credentials/oidc/age.js';
import { argsOfGetToken, parseOidcArgs } from '../credentials/oidc/flags.js';
import { locateLogin, STORE_VERSION, TOKEN_SHAPE } from '../credentials/oidc/store-path.js';
import { formatExecCredential, readExecInfo } from './login/exec-credential.js';

function loadAnswer(args: readonly string[]): string | undefined {
  const host = createHost();
  const settings = parseOidcArgs(argsOfGetToken(args) ?? []);
  const file = locateLogin(settings, host);
  if (!file || settings.forcesRefresh || settings.verbose) return undefined;
  const { version, token } = JSON.parse(readFileSync(file, 'utf8'));
  const isValid = version === STORE_VERSION && token.value.match(TOKEN_SHAPE) && isFresh(token, host.clock);
  if (!isValid) return undefined;
  return formatExecCredential(readExecInfo(host), token.value, new Date(expiryOf(token, host.clock)));
}

/** `args` start with the command's name. Returns whether it has printed the credential. */
export function tryCached(args: readonly string[]): boolean {
  try {
    const answer = loadAnswer(args);
    if (answer) process.stdout.on('error', () => (process.exitCode = 1)).write(answer);
    return answer !== undefined;
  } catch {
    return false;
  }
}

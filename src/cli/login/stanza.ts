// The flags with which `login` and `new` write a user that runs `kubecred get-token`.
import { type Command, Option } from 'commander';
import { usageError } from '../../core/error.js';
import type { Host } from '../../core/host.js';
import { OIDC_FLAGS, parseOidcArgs } from '../../credentials/oidc/settings.js';
import { expandPath } from '../../credentials/plugin-flags.js';
import { loadCa } from '../../issue/material.js';
import { repeated } from '../flags.js';

const PASSED_ON = [
  'oidc-issuer-url',
  'oidc-client-id',
  'oidc-extra-scope',
  'oidc-client-secret-file',
  'grant-type',
  'oidc-use-access-token',
  'oidc-auth-request-extra-params',
  'oidc-redirect-url',
  'listen-address',
  'skip-open-browser',
  'authentication-timeout-sec',
  'job-token-env',
  'job-token-file',
  'job-token-audience',
] as const;

export function addOidcFlags(command: Command): Command {
  for (const name of PASSED_ON) {
    const [value, help] = OIDC_FLAGS[name];
    if (value) command.option(`--${name} <${value}>`, help, repeated);
    else command.option(`--${name}`, help);
  }
  return command
    .configureHelp({ ...command.configureHelp(), minWidthToWrap: 30 })
    .option('--oidc-issuer-ca <file>', "the issuer's CA, if the system does not trust it")
    .option('--no-offline-access', 'do not ask for the scope offline_access')
    .addOption(new Option('--oidc-client-secret [value]').hideHelp())
    .on('option:oidc-client-secret', () => {
      const fix = 'Put the secret in a file that only you can read, and use --oidc-client-secret-file FILE.';
      throw usageError('--oidc-client-secret is not taken here, since arguments show in ps and in shell history', fix);
    });
}

/** The checked arguments of the stanza, after `get-token`. Nothing if no flag asks for single sign-on. */
export async function loadOidcArgs(command: Command, host: Host): Promise<string[] | undefined> {
  const { oidcIssuerCa, offlineAccess, ...flags } = command.opts<Record<string, string | boolean | string[]>>();
  const args = PASSED_ON.flatMap((name) => {
    const given = flags[new Option(`--${name}`).attributeName()] ?? [];
    if (!Array.isArray(given)) return [`--${name}`];
    // A path from ~ stays as it is, so that it works for each member of a team.
    const isRelative = (value: string): boolean => name.endsWith('-file') && !value.startsWith('~');
    return given.map((value) => `--${name}=${isRelative(value) ? expandPath(value, host) : value}`);
  });
  if (args.length === 0 && !oidcIssuerCa) return undefined;
  parseOidcArgs(args);
  const ca = typeof oidcIssuerCa === 'string' && (await loadCa(expandPath(oidcIssuerCa, host), { embed: true, host }));
  return [
    ...args,
    ...(offlineAccess ? ['--oidc-offline-access'] : []),
    ...(ca ? [`--certificate-authority-data=${ca.fields['certificate-authority-data']}`] : []),
  ];
}

export function execStanza(args: readonly string[], command = 'kubecred'): Record<string, unknown> {
  return {
    apiVersion: 'client.authentication.k8s.io/v1',
    command,
    args: ['get-token', ...args],
    interactiveMode: 'IfAvailable',
    installHint: 'Install kubecred, and put it on PATH.',
  };
}

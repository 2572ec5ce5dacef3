// The flags with which `login` and `new` write a user that runs `kubecred get-token`.
import { type Command, Option } from 'commander';
import { usageError } from '../../core/error.js';
import type { Host } from '../../core/host.js';
import { OIDC_FLAGS, parseOidcArgs } from '../../credentials/oidc/flags.js';
import type { OidcSettings } from '../../credentials/oidc/settings.js';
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

/** The flags of single sign-on that were given, as `get-token` takes them. */
export function givenOidcArgs(command: Command, host: Host): string[] {
  const flags = command.opts<Record<string, boolean | string[]>>();
  return PASSED_ON.flatMap((name) => {
    const given = flags[new Option(`--${name}`).attributeName()] ?? [];
    if (!Array.isArray(given)) return [`--${name}`];
    // A path from ~ stays as it is, so that it works for each member of a team.
    const isRelative = (value: string): boolean => name.endsWith('-file') && !value.startsWith('~');
    return given.map((value) => `--${name}=${isRelative(value) ? expandPath(value, host) : value}`);
  });
}

export interface OidcStanza {
  /** Those after `get-token`. */
  readonly args: readonly string[];
  readonly settings: OidcSettings;
}

/** The stanza to write. Nothing if no flag asks for single sign-on. */
export async function loadOidcStanza(command: Command, host: Host): Promise<OidcStanza | undefined> {
  const { oidcIssuerCa, offlineAccess } = command.opts<{ oidcIssuerCa?: string; offlineAccess: boolean }>();
  const given = givenOidcArgs(command, host);
  if (given.length === 0 && !oidcIssuerCa) return undefined;
  const ca = oidcIssuerCa && (await loadCa(expandPath(oidcIssuerCa, host), { embed: true, host }));
  const args = [
    ...given,
    ...(offlineAccess ? ['--oidc-offline-access'] : []),
    ...(ca ? [`--certificate-authority-data=${ca.fields['certificate-authority-data']}`] : []),
  ];
  return { args, settings: parseOidcArgs(args) };
}

export async function loadOidcArgs(command: Command, host: Host): Promise<readonly string[] | undefined> {
  return (await loadOidcStanza(command, host))?.args;
}

/** The arguments with this login_hint last, where it replaces any other. */
export function withLoginHintArg(args: readonly string[], loginHint: string): string[] {
  const flag = '--oidc-auth-request-extra-params=login_hint=';
  return [...args.filter((arg) => !arg.startsWith(flag) || arg.includes(',')), flag + loginHint];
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

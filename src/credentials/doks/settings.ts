// Tokens for DigitalOcean Kubernetes. This file reads the command lines that ask for one, account.ts finds the account
// as doctl does, and source.ts gets and stores the token.
import { usageError } from '../../core/error.js';
import { expectWords, type Flags, formatFlags, parseFlags } from '../plugin-flags.js';

export interface DoksSettings {
  /** The cluster's id. */
  readonly cluster: string;
  /** doctl's name for an account. */
  readonly context?: string;
  readonly config?: string;
  readonly apiUrl?: string;
}

const ACCOUNT_FLAGS = {
  context: ['name', "doctl's name for the account"],
  config: ['file'],
  'api-url': ['url'],
  verbose: [''],
} as const;
const ALIASES = { '-c': 'config', '-u': 'api-url', '-v': 'verbose' } as const;

export const DOKS_FLAGS = {
  'doks-cluster': ['id', 'get a token for this DigitalOcean cluster'],
  ...ACCOUNT_FLAGS,
} as const;

function settingsOf(cluster: string | undefined, flags: Flags<keyof typeof ACCOUNT_FLAGS>): DoksSettings {
  if (!cluster || !/^[\w-]+$/.test(cluster)) {
    throw usageError("the cluster's id is missing or not valid", 'See the ids:\n  doctl kubernetes cluster list');
  }
  const context = flags.text('context')?.toLowerCase();
  return { cluster, context, config: flags.text('config'), apiUrl: flags.text('api-url') };
}

/** The arguments that follow `kubecred get-token`. */
export function parseDoksArgs(args: readonly string[]): DoksSettings {
  const flags = parseFlags(args, DOKS_FLAGS, ALIASES);
  expectWords(flags, '');
  return settingsOf(flags.text('doks-cluster'), flags);
}

export function formatDoksArgs({ cluster, context, config, apiUrl }: DoksSettings): string[] {
  return formatFlags({ 'doks-cluster': cluster, context, config, 'api-url': apiUrl });
}

/** The stanza that `doctl kubernetes cluster kubeconfig save` writes. One for single sign-on has other flags. */
export function parseDoctlArgs(args: readonly string[]): DoksSettings {
  const flags = parseFlags(args, { ...ACCOUNT_FLAGS, version: ['version'] }, ALIASES);
  expectWords({ words: flags.words.slice(0, -1) }, 'kubernetes cluster kubeconfig exec-credential');
  if (flags.text('version') !== 'v1beta1') throw usageError('--version is not v1beta1', 'doctl knows no other.');
  return settingsOf(flags.words.at(-1), flags);
}

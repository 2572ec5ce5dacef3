// A plugin with no profile named uses the default one, which may not be the one that was meant. Doctor names the
// others, and never tries them.
import { basename } from 'node:path';
import { setVariable } from '../../core/shell-command.js';
import { listNames, quote } from '../../core/text.js';
import { awsProfile, type Call, inheritedAwsKeys } from '../../credentials/plugins.js';
import type { CheckState } from '../check.js';
import { pluginCall } from './call.js';
import { isEditable, kubectlConfig } from './commands.js';
import { contentOf, namesIn } from './disk.js';

interface Profiles {
  readonly noun: string;
  /** The variable that chooses one. */
  readonly variable: string;
  readonly used: string;
  readonly all: readonly string[];
}

export interface OtherAccounts {
  /** Such as: the profile "DEFAULT". */
  readonly used: string;
  readonly evidence: string;
  readonly fix: string;
  /** A line of a fix that shows whether another one is accepted. */
  readonly trial: string;
}

function matchesIn(files: readonly string[], pattern: RegExp): string[] {
  return files.flatMap((file) => [...contentOf(file).toString().matchAll(pattern)].map(([, name = '']) => name));
}

/** `settings` are the files that choose the method's account. */
function readProfiles(call: Call, settings: readonly string[]): Profiles | undefined {
  const { program, flag, variable } = call;
  const named = (name: string): string => settings.find((file) => basename(file) === name) ?? '';
  if (program === 'oci') {
    const used = flag('--profile') ?? variable('OCI_CLI_PROFILE') ?? 'DEFAULT';
    return { noun: 'profile', variable: 'OCI_CLI_PROFILE', used, all: matchesIn(settings.slice(0, 1), /^\[(.+?)\]/gm) };
  }
  if (
    (/^aws(?:2|-iam-authenticator)?$/.test(program) || flag('--eks-cluster')) &&
    inheritedAwsKeys(call).length === 0
  ) {
    const all = matchesIn(settings, /^\[(?:profile +)?(\S+?)\]/gm);
    return { noun: 'profile', variable: 'AWS_PROFILE', used: awsProfile(call) ?? 'default', all };
  }
  if (program === 'gke-gcloud-auth-plugin' && !call.args.includes('--use_application_default_credentials')) {
    const used =
      variable('CLOUDSDK_ACTIVE_CONFIG_NAME') ?? (contentOf(named('active_config')).toString().trim() || 'default');
    const all = namesIn(named('configurations')).flatMap((name) => /^config_(.+)/.exec(name)?.[1] ?? []);
    return { noun: 'gcloud configuration', variable: 'CLOUDSDK_ACTIVE_CONFIG_NAME', used, all };
  }
  if (program !== 'doctl') return undefined;
  const [contexts = ''] = matchesIn(settings, /^auth-contexts:((?:\r?\n +.*)*)/gm);
  const used =
    flag('--context') ??
    variable('DIGITALOCEAN_CONTEXT') ??
    matchesIn(settings, /^context: *([\w.-]+)/gm)[0] ??
    'default';
  const all = [...contexts.matchAll(/^ +([\w.@-]+):/gm)].map(([, name = '']) => name);
  return { noun: 'doctl context', variable: 'DIGITALOCEAN_CONTEXT', used, all };
}

export function findOtherAccounts(state: CheckState): OtherAccounts | undefined {
  const call = pluginCall(state);
  const profiles = call && readProfiles(call, state.method.facts().settings);
  const others = [...new Set(profiles?.all)].filter((name) => name !== profiles?.used);
  if (!call || !profiles || others.length === 0) return undefined;
  const { noun, variable } = profiles;
  const used = `the ${noun} ${quote(profiles.used)}`;
  const { user } = state.selection;
  const flag = ['--profile', '--context'].find((name) => call.flag(name));
  const name = others.length === 1 ? (others[0] ?? '') : 'NAME';
  const setting = `--exec-env=${variable}=${name}`;
  const isFixed = flag !== undefined || call.spec.env.some((entry) => entry.name === variable);
  const how =
    !flag && user && isEditable(state)
      ? `:\n${kubectlConfig(state, user.file, 'set-credentials', user.name, setting)}`
      : ` with ${flag ? `${flag} in exec.args` : variable}.`;
  return {
    used,
    evidence: `The plugin used ${used}. Doctor has not tried the others: ${listNames(others)}`,
    fix: `If you meant another ${noun} (${listNames(others)}), name it${how}`,
    trial: isFixed ? '  kubectl auth whoami' : `  ${setVariable(state.host, variable, name)}; kubectl auth whoami`,
  };
}

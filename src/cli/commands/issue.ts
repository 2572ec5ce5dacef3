import type { Command } from 'commander';
import { shellQuote } from '../../core/shell-command.js';
import { issueKubeletClient } from '../../issue/kubelet-client.js';
import { issueServiceAccount } from '../../issue/service-account.js';
import { issueUser } from '../../issue/user.js';
import type {
  IssuedKubeconfig,
  IssuedKubeletClient,
  IssueKubeletClientOptions,
  IssueOptions,
} from '../../issue/options.js';
import { formatYaml } from '../../kubeconfig/write.js';
import { addExamples, connectOptions, duration, repeated, single } from '../flags.js';
import { interruptible } from '../interrupt.js';
import { addOutputFlags, outOf, printGrant, printKubeconfig, printPlan, printWarnings } from '../issued.js';
import { defineIssueList, defineRevoke } from '../issue-records.js';
import { print } from '../output.js';

/** A repeatable flag is singular, and its option plural. */
interface Flags extends Omit<IssueOptions, 'name'> {
  readonly role?: string[];
  readonly clusterrole?: string[];
  readonly audience?: string[];
  readonly group?: string[];
}

function addLifeFlags(command: Command, lifetime: string): Command {
  return command
    .option(
      '--duration <duration>',
      `the lifetime to ask for, 10m at least (default: ${lifetime})`,
      duration('--duration'),
    )
    .option('--dry-run', 'print the objects, and create, issue and write nothing');
}

function addLoginFlags(command: Command, lifetime: string): Command {
  command
    .option('--role <name>', 'a Role to bind in the namespace (repeatable)', repeated)
    .option('--clusterrole <name>', 'a ClusterRole to bind in the namespace (repeatable)', repeated)
    .option('--cluster-wide', 'bind the ClusterRoles in every namespace')
    .option('--advertise-server <url>', "the address to write, in place of the context's")
    .option('--context-name <name>', 'the name of the new context');
  return addOutputFlags(addLifeFlags(command, lifetime));
}

function addSigningFlags(command: Command): Command {
  return command
    .option('--ca-cert <file>', 'sign here with this client CA, and not through the cluster')
    .option('--ca-key <file>', 'its key')
    .option(
      '--sign-timeout <duration>',
      "how long to wait for the cluster's signer (default: 20s)",
      duration('--sign-timeout'),
    );
}

function loginAction(
  issue: (options: IssueOptions) => Promise<IssuedKubeconfig>,
  what: 'token' | 'certificate',
): (name: string, flags: Flags, command: Command) => Promise<void> {
  return (name, { role, clusterrole, audience, group, ...flags }, command) =>
    interruptible(async (signal) => {
      const lists = { roles: role, clusterRoles: clusterrole, audiences: audience, groups: group };
      const issued = await issue({ ...connectOptions(command), ...flags, ...lists, name, out: outOf(flags), signal });
      if (flags.dryRun) return printPlan(issued);
      printGrant(issued, what);
      printKubeconfig(issued);
      printWarnings(issued);
    });
}

function formatSettings({ apiServerFlags, kubeletConfig, kubeletFlags }: IssuedKubeletClient): string {
  const flags = (values: Readonly<Record<string, string>>): string[] =>
    Object.entries(values).map(([name, value]) => `  --${name}=${shellQuote(value)}`);
  return [
    "1. Copy the CA to each node. Set this in the kubelet's configuration file, and restart the kubelet:",
    formatYaml(kubeletConfig).trimEnd().replace(/^/gm, '  '),
    'Or, for a kubelet that is set up with flags, which win over its file:',
    ...flags(kubeletFlags),
    '',
    '2. Copy the certificate and its key to each API server, readable by its user. Add these flags, and restart it:',
    ...flags(apiServerFlags),
  ].join('\n');
}

export function define(command: Command): void {
  command
    .description('Give a component, a job or a person a login of its own, with only the rights that you name.')
    .helpCommand(false);
  addExamples(
    command,
    'kubecred issue serviceaccount ci -n shop --clusterrole edit --out ci.yaml',
    'kubecred issue user alice --group developers --out alice.yaml',
    'kubecred issue kubelet-client --out /etc/kubernetes/kubelet-client',
    'kubecred issue list',
    'kubecred issue revoke ci -n shop',
  );

  const account = command
    .command('serviceaccount')
    .alias('sa')
    .description('a kubeconfig for a service account, with a token that expires and can be revoked')
    .argument('<name>', 'the account, which is created if it does not exist')
    .option('--audience <audience>', 'who the token is for (repeatable; default: the API server)', repeated)
    .option(
      '--rules <file>',
      'create and bind these Roles and ClusterRoles, as run --learn writes them',
      single('--rules'),
    )
    .option('--change-roles', 'give the account exactly these roles, for its earlier tokens too')
    .option('--token-out <file>', 'keep the token in this file, so that a rerun renews it in place')
    .action(loginAction(issueServiceAccount, 'token'));
  addExamples(
    addLoginFlags(account, '24h'),
    'kubecred issue serviceaccount ci -n shop --clusterrole edit --duration 8h --out ci.yaml',
    'kubectl create role watcher -n shop --verb list,watch --resource configmaps',
    'kubecred issue serviceaccount operator -n shop --role watcher --out operator.yaml',
    'kubecred issue serviceaccount kube-proxy -n kube-system --clusterrole system:node-proxier --cluster-wide \\',
    '  --token-out /var/lib/kube-proxy/token --out /var/lib/kube-proxy/kubeconfig',
  );

  const user = command
    .command('user')
    .description('a kubeconfig with a client certificate, which cannot be revoked')
    .argument('<name>', 'the user name')
    .option('--group <name>', 'a group of the user (repeatable)', repeated)
    .action(loginAction(issueUser, 'certificate'));
  addExamples(
    addSigningFlags(addLoginFlags(user, '30d')),
    'kubecred issue user alice --group developers -n shop --clusterrole view --out alice.yaml',
    'kubecred issue user bob --ca-cert ca.crt --ca-key ca.key --duration 7d --out bob.yaml',
  );

  const kubelet = command
    .command('kubelet-client')
    .description("the API server's certificate for kubelets, its binding, and the settings that enable it")
    .requiredOption('--out <dir>', 'the directory for the certificate, its key and its CA')
    .option('--force', 'replace files that this command did not write')
    .action((flags: IssueKubeletClientOptions) =>
      interruptible(async (signal) => {
        const issued = await issueKubeletClient({ ...connectOptions(command), ...flags, signal });
        if (flags.dryRun) return printPlan(issued);
        printGrant(issued, 'certificate');
        printWarnings(issued);
        print(formatSettings(issued));
      }),
    );
  addExamples(
    addSigningFlags(addLifeFlags(kubelet, '365d')),
    'kubecred issue kubelet-client --out /etc/kubernetes/kubelet-client',
    'kubecred issue kubelet-client --out pki --ca-cert ca.crt --ca-key ca.key',
  );

  defineIssueList(command.command('list'));
  defineRevoke(command.command('revoke'));
}

import type { Command } from 'commander';
import { usageError } from '../../core/error.js';
import { formatYaml } from '../../kubeconfig/write.js';
import { type AddRequest, checkAddRequest, planAdd } from '../../link/admin/add.js';
import { applyPlan } from '../../link/admin/apply.js';
import type { Part } from '../../link/admin/link-plan.js';
import type { LinkPlan } from '../../link/admin/link-plan.js';
import { CONSUMER_NAMES } from '../../link/consumers/names.js';
import { addExamples, duration, repeated } from '../flags.js';
import { note, print, noteWarning } from '../output.js';
import { addRemoteFlags, type RemoteFlags, withClusters } from './clusters.js';
import { addPlanFlags, addRightsFlag, approve, renewerOption } from './consent.js';
import { describeChange, printAdvice, printApplied } from './render.js';

type Passed =
  | 'remoteNamespace'
  | 'clusterWide'
  | 'renewer'
  | 'duration'
  | 'admissionPolicy'
  | 'advertiseServer'
  | 'verifyAddress'
  | 'checkRights';

interface Flags extends RemoteFlags, Pick<AddRequest, Passed> {
  readonly for: string[];
  readonly role?: string[];
  readonly clusterrole?: string[];
  readonly serviceaccount?: string;
  readonly dryRun?: boolean;
  readonly yes?: boolean;
}

function printDryRun({ remote, controlPlane, warnings, questions }: LinkPlan): void {
  const documents = ({ objects }: Part, where: string): string[] =>
    objects.map((object) => `# On ${where}\n${formatYaml(object)}`);
  print([...documents(remote, 'the remote'), ...documents(controlPlane, 'the control plane')].join('---\n').trimEnd());
  for (const object of [...remote.stale, ...controlPlane.stale])
    note(`It would ${describeChange({ action: 'delete', object })}.`);
  [...warnings, ...questions].forEach(noteWarning);
  note('This was a dry run: nothing was created or minted.');
}

export function defineAdd(command: Command): void {
  addRemoteFlags(command)
    .description('give a program on the control plane a login to a remote cluster')
    .argument('<name>', 'the name of the link, and of the cluster as its consumers see it')
    .requiredOption('--for <consumer>', `${CONSUMER_NAMES.join(', ')} (repeatable); it runs in -n`, repeated)
    .option('--role <name>', 'a Role to bind in --remote-namespace, for these consumers only (repeatable)', repeated)
    .option(
      '--clusterrole <name>',
      'a ClusterRole to bind in --remote-namespace, for these consumers only (repeatable)',
      repeated,
    )
    .option('--cluster-wide', 'bind the ClusterRoles in every namespace')
    .option('--serviceaccount <name>', 'an existing account on the remote, in place of a new worker')
    .option('--remote-namespace <name>', "where the consumer's account and roles are (default: the same name as -n)")
    .addOption(renewerOption('anchor'))
    .option(
      '--duration <duration>',
      'the life to ask for (default: 24h; 30d for k8ssandra, 365d for istio)',
      duration('--duration'),
    )
    .option('--admission-policy', 'fail if the remote cannot hold the renewer to bound tokens')
    .option('--advertise-server <url>', "the remote's address as the control plane reaches it");
  addRightsFlag(addPlanFlags(command))
    .option('--dry-run', 'print the objects, and create and mint nothing')
    .action((name: string, flags: Flags) => {
      if (!flags.remoteContext && !flags.remoteKubeconfig) {
        throw usageError('no remote cluster is named', 'Pass --remote-context NAME or --remote-kubeconfig FILE.');
      }
      return withClusters(command, async (controlPlane, remotes) => {
        const request = {
          ...flags,
          name,
          namespace: flags.controllerNamespace,
          consumers: flags.for.flatMap((list) => list.split(',')),
          consumerNamespace: controlPlane.session.target.namespace,
          roles: flags.role,
          clusterRoles: flags.clusterrole,
          serviceAccount: flags.serviceaccount,
        };
        checkAddRequest(request);
        const admins = { controlPlane, remote: await remotes.open(flags.remoteContext) };
        const plan = await planAdd(admins, request);
        if (flags.dryRun) return printDryRun(plan);
        if (!(await approve(plan, flags.yes, controlPlane.signal))) return;
        const applied = await applyPlan(admins, plan);
        printApplied(applied, 'is ready');
        printAdvice(applied);
      });
    });
  addExamples(
    command,
    'kubecred link add east --remote-context east --for k8ssandra -n k8ssandra-operator --role k8ssandra-operator',
    'kubecred link add east --remote-kubeconfig east.yaml --for argocd -n argocd --clusterrole admin --remote-namespace shop',
  );
}

import { type Command, Option } from 'commander';
import { usageError } from '../../core/error.js';
import { shellCommand } from '../../core/text.js';
import type { Manifest } from '../../kube/manifests.js';
import { formatYaml } from '../../kubeconfig/write.js';
import { type AddRequest, addLink, checkAddRequest, planLink } from '../../link/admin/add.js';
import type { Admins } from '../../link/admin/admins.js';
import { CONSUMER_NAMES } from '../../link/consumers/index.js';
import { hasControllerRun } from '../../link/controller/status.js';
import { DEFAULT_NAMESPACE } from '../../link/names.js';
import { addExamples, duration, repeated } from '../flags.js';
import { note, print, warn } from '../output.js';
import { addRemoteFlags, type RemoteFlags, withControlPlane, withRemote } from './clusters.js';
import { printAdvice, printEstablished } from './render.js';

type Passed =
  'remoteNamespace' | 'clusterWide' | 'renewer' | 'duration' | 'admissionPolicy' | 'advertiseServer' | 'verifyAddress';

interface Flags extends RemoteFlags, Pick<AddRequest, Passed> {
  readonly for: string[];
  readonly role?: string[];
  readonly clusterrole?: string[];
  readonly serviceaccount?: string;
  readonly dryRun?: boolean;
}

export function renewerOption(usual: string): Option {
  return new Option('--renewer <mode>', `how the controller logs in (default: ${usual})`).choices([
    'anchor',
    'rolling',
  ]);
}

export function addAddressCheckFlag(command: Command): Command {
  return command.option('--no-verify-address', "do not try the link's address, if only the control plane can reach it");
}

async function printDryRun(admins: Admins, request: AddRequest): Promise<void> {
  const { remote, controlPlane, warnings } = await planLink(admins, request);
  const documents = (objects: Manifest[], where: string): string[] =>
    objects.map((object) => `# On ${where}\n${formatYaml(object)}`);
  print([...documents(remote, 'the remote'), ...documents(controlPlane, 'the control plane')].join('---\n').trimEnd());
  warnings.forEach(warn);
  note('This was a dry run: nothing was created or minted.');
}

async function add(admins: Admins, request: AddRequest): Promise<void> {
  const result = await addLink(admins, request);
  printEstablished(result, 'is ready');
  printAdvice(result);
  const { namespace } = request;
  if (await hasControllerRun(admins.controlPlane, namespace)) return;
  const where = namespace === DEFAULT_NAMESPACE ? '' : ` --controller-namespace ${namespace}`;
  // The control plane need not be the current context.
  const { context } = admins.controlPlane.session.target;
  const apply = shellCommand('kubectl', 'apply', ...(context ? ['--context', context] : []), '-f', '-');
  note(
    `No controller has run here yet, and the tokens need one:\n  kubecred controller manifests${where} --image IMAGE | ${apply}`,
  );
}

export function defineAdd(command: Command): void {
  addRemoteFlags(command)
    .description('give a program on the control plane a login to a remote cluster')
    .argument('<name>', 'the name of the link, and of the cluster as its consumers see it')
    .requiredOption('--for <consumer>', `${CONSUMER_NAMES.join(', ')} (repeatable); it runs in -n`, repeated)
    .option('--role <name>', "a Role to bind in the worker's namespace (repeatable)", repeated)
    .option('--clusterrole <name>', "a ClusterRole to bind in the worker's namespace (repeatable)", repeated)
    .option('--cluster-wide', 'bind the ClusterRoles in every namespace')
    .option('--serviceaccount <name>', 'an existing account on the remote, in place of a new worker')
    .option('--remote-namespace <name>', "the worker's namespace (default: the same name as -n)")
    .addOption(renewerOption('anchor'))
    .option('--duration <duration>', 'the life to ask for (default: 24h, or 30d for k8ssandra)', duration('--duration'))
    .option('--admission-policy', 'have the remote refuse the renewer any token but a bound one')
    .option('--advertise-server <url>', "the remote's address as the control plane reaches it");
  addAddressCheckFlag(command)
    .option('--dry-run', 'print the objects, and create and mint nothing')
    .action((name: string, flags: Flags) => {
      if (!flags.remoteContext && !flags.remoteKubeconfig) {
        throw usageError('no remote cluster is named', 'Pass --remote-context NAME or --remote-kubeconfig FILE.');
      }
      return withControlPlane(command, (controlPlane) => {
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
        const run = flags.dryRun ? printDryRun : add;
        return withRemote(command, controlPlane, request, (remote) => run({ controlPlane, remote }, request));
      });
    });
  addExamples(
    command,
    'kubecred link add east --remote-context east --for k8ssandra -n k8ssandra-operator --role k8ssandra-operator',
    'kubecred link add east --remote-kubeconfig east.yaml --for argocd -n argocd --clusterrole view --cluster-wide',
  );
}

import { type Command, Option } from 'commander';
import { openSession } from '../../client/open.js';
import { usageError } from '../../core/error.js';
import { checkName } from '../../kube/names.js';
import { errorFields, type Log } from '../../link/controller/log.js';
import { checkInstallation, DEFAULT_IMAGE, planController } from '../../link/controller/manifests.js';
import { type ControllerOptions, runController, runOnce } from '../../link/controller/run.js';
import { type MetricsAddress, parseListenAddress } from '../../link/controller/server.js';
import { checkAllowedHost } from '../../link/guard.js';
import { addExamples, connectOptions, duration, repeated } from '../flags.js';
import { addNamespaceFlag, type NamespaceFlags, withControlPlane } from '../link/clusters.js';
import { formatDocuments } from '../link/render.js';
import { print } from '../output.js';

interface Flags extends NamespaceFlags {
  readonly once?: boolean;
  readonly listen?: MetricsAddress;
  readonly allowHost?: string[];
  readonly checkInterval?: number;
}

const log: Log = (level, msg, fields) => {
  process.stderr.write(`${JSON.stringify({ time: new Date().toISOString(), level, msg, ...fields })}\n`);
};

function optionsOf(command: Command): ControllerOptions {
  const { controllerNamespace, listen, allowHost, checkInterval } = command.opts<Flags>();
  const isDefault = command.getOptionValueSource('controllerNamespace') === 'default';
  // -n can mean nothing else here. A context's own namespace does not count, as it does not for `link add`.
  const namespace = (isDefault && connectOptions(command).namespace) || controllerNamespace;
  checkName('label', 'namespace', namespace);
  allowHost?.forEach(checkAllowedHost);
  if (checkInterval !== undefined && checkInterval < 1000) {
    throw usageError('--check-interval is under a second', 'Ask for 1s or more.');
  }
  return { namespace, log, listen, allowedHosts: allowHost, checkInterval };
}

/** Being told to stop is how a controller ends, so it exits with 0. A second signal ends it at once. */
async function serve(command: Command, options: ControllerOptions): Promise<void> {
  // V8 would let the heap grow to four times what is live, and closed TLS connections are freed only with it.
  process.getBuiltinModule('node:v8').setFlagsFromString('--heap-growing-percent=20');
  const stopping = new AbortController();
  const stop = (): void => {
    process.off('SIGTERM', stop).off('SIGINT', stop);
    stopping.abort();
  };
  process.on('SIGTERM', stop).on('SIGINT', stop);
  const session = await openSession(connectOptions(command));
  await runController(session, options, stopping.signal).finally(() => session.close());
}

/** It is part of the output, so that it shows in the change that takes the Namespace out of a repository. */
function formatHeader(namespace: string): string {
  const keep = 'argocd.argoproj.io/sync-options=Prune=false kustomize.toolkit.fluxcd.io/prune=disabled';
  return [
    `# The namespace is not among these, and must exist: kubectl create namespace ${namespace}`,
    '# It holds every link. Before these replace manifests that declared it, keep Argo CD and Flux from pruning it:',
    `#   kubectl annotate namespace ${namespace} ${keep}`,
  ].join('\n');
}

function defineManifests(command: Command, controller: Command): void {
  command
    .description('print the Link CRD, the RBAC and the Deployment that run the controller')
    .option(
      '--image <image>',
      'where you have pushed the image, which no public registry has: see docs/install.md',
      DEFAULT_IMAGE,
    )
    .action(({ image }: { readonly image: string }) => {
      const { namespace, allowedHosts = [], checkInterval } = optionsOf(controller);
      const { once, listen } = controller.opts<Flags>();
      if (once || listen)
        throw usageError('manifests takes neither --once nor --listen', 'Edit what it prints instead.');
      if (!/^[\w][\w.:/@-]*$/.test(image))
        throw usageError('--image is not the name of an image', 'Write it like NAME:TAG.');
      const args = allowedHosts.map((host) => `--allow-host=${host}`);
      if (checkInterval) args.push(`--check-interval=${Math.round(checkInterval / 1000)}s`);
      print(formatHeader(namespace));
      print(formatDocuments(planController({ namespace, image, args })));
    });
  addExamples(
    command,
    'kubectl create namespace kubecred-system',
    'kubecred controller manifests --image IMAGE | kubectl apply -f -',
    "kubecred controller manifests --image IMAGE --allow-host '*.clusters.example.com'",
  );
}

export function define(command: Command): void {
  addNamespaceFlag(command)
    .description("Keep every link's tokens fresh. Logs are JSON lines on standard error.")
    .helpCommand(false)
    .addOption(new Option('--once', 'make one pass, and exit with 1 if a link is not healthy').conflicts('listen'))
    .option('--listen <address>', 'serve /healthz, /readyz and /metrics there, such as :8080', parseListenAddress)
    .option('--allow-host <host>', 'contact only these hosts, domains or address ranges (repeatable)', repeated)
    .option(
      '--check-interval <duration>',
      'how often to ask each remote about fresh tokens (default: 5m)',
      duration('--check-interval'),
    )
    .action(({ once }: Flags) => {
      const options = optionsOf(command);
      if (!once) return serve(command, options);
      return withControlPlane(command, async (controlPlane) => {
        const problem = await checkInstallation(controlPlane, options.namespace, true).then(
          () => undefined,
          errorFields,
        );
        if (problem) log('error', 'not ready', problem);
        const reports = await runOnce(controlPlane, options);
        if (problem || reports.some(({ health }) => health !== 'healthy')) process.exitCode = 1;
      });
    });
  addExamples(
    command,
    'kubecred controller --listen :8080',
    'kubecred controller --once',
    'kubecred controller manifests',
  );
  defineManifests(command.command('manifests'), command);
}

import { KubecredError } from '../../core/error.js';
import { printable, quote } from '../../core/text.js';
import { grantCommands } from '../permission/binding.js';
import { fail, failure, pass, type Result, skip } from '../result.js';
import { ANONYMOUS } from '../evidence/username.js';
import { type Fault, nameKubelet, nameProbe } from './fault.js';

function ownRights({ client, subject: { node, pod }, symptom: { said } }: Fault, isPodNamed: boolean): Result {
  const evidence = [`You were refused before any kubelet was asked: ${printable(said, 400)}`];
  if (!isPodNamed || !pod) {
    const lacking = pod
      ? 'you are not allowed to read pods/log or nodes/proxy'
      : 'no pod was found to try, and you are not allowed to read nodes/proxy';
    const hint = 'With --pod, the right to read the log of that pod is enough';
    return skip(lacking, [...evidence, hint]);
  }
  const user = /User "(.*)" cannot /.exec(said)?.[1] ?? 'USER';
  // kubectl reads the pod first, and its node is unknown if that was refused too.
  const rights = [...(node === undefined ? [undefined] : []), 'log'].map((subresource) =>
    grantCommands(client.session.host, user, { verb: 'get', resource: 'pods', subresource }, pod.namespace),
  );
  const fix =
    user === ANONYMOUS
      ? 'Log in: this context sends no credential.'
      : `Ask an administrator to run:\n${rights.join('\n')}`;
  const summary = `you are not allowed to read the log of pod ${quote(pod.name)}`;
  return failure('kubelet-caller-forbidden', summary, { evidence, fix });
}

function notFound({ client, subject: { node = '', pod }, symptom }: Fault): KubecredError {
  const what = pod ? `pod ${quote(pod.name)} in namespace ${quote(pod.namespace)}` : `node ${quote(node)}`;
  const list = client.command('kubectl', 'get', ...(pod ? ['pods', '-n', pod.namespace] : ['nodes']));
  return new KubecredError('not-found', `there is no ${what}`, {
    evidence: [`The server said: ${printable(symptom.said, 400)}`],
    fix: `Choose one of those listed by:\n${list}`,
  });
}

/** The claims that one probe supports. `guard` is evidence for a kubelet that works. */
export async function judge(fault: Fault, isPodNamed: boolean, guard: readonly string[]): Promise<Result[]> {
  const { subject, symptom } = fault;
  switch (symptom.kind) {
    case 'works':
      return [pass(`the API server can use ${nameKubelet(subject)}`, [`Asked for ${nameProbe(subject)}`, ...guard])];
    case 'unscheduled':
      return [skip(`pod ${quote(subject.pod?.name ?? '')} is not scheduled, so it has no kubelet`)];
    case 'untried':
      return [skip("logs cannot be tried through this node's proxy", ['Name a pod on it with --pod'])];
    case 'caller-unauthorized':
      return [skip('the API server refused your own credential (401), so no kubelet was asked')];
    case 'caller-forbidden':
      return [ownRights(fault, isPodNamed)];
    case 'not-found':
      return [fail(notFound(fault))];
    default: {
      const { explainFault } = await import('./explain.js');
      return (await explainFault(fault, symptom.kind)).map(fail);
    }
  }
}

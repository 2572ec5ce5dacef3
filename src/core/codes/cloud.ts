export const cloudCodes = {
  'eks-credentials-missing': 'There are no AWS credentials, or the AWS profile does not exist.',
  'eks-credentials-failed': 'The source of the AWS credentials failed, or they have expired.',
  'eks-config-invalid': 'The AWS settings cannot be read, or contradict each other.',
  'eks-unsupported': 'The AWS settings need something that only the aws CLI does, such as asking for an MFA code.',
  'eks-role-refused': 'STS refused to let the identity assume the role.',
  'eks-sts-unreachable': 'STS cannot be reached, or answers with a server error.',
  'cloud-credentials-missing': 'There are no credentials for Google Cloud, Azure or DigitalOcean.',
  'cloud-credentials-invalid': "A file or a setting of the cloud's credentials cannot be read, or is damaged.",
  'cloud-unsupported': "The login needs the cloud's own program, as a person's login to Google or Entra does.",
  'cloud-login-refused': "The cloud's token service refused the credentials.",
  'cloud-unreachable': "The cloud's token service cannot be reached, or answers with a server error or a web page.",
} as const;

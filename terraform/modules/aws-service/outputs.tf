output "url" {
  description = "Where people reach sandlot."
  value       = "https://${aws_route53_record.sandlot.name}"
}

output "task_role_arn" {
  description = "What sandlot runs as. Give it to the aws-organization module as a runner."
  value       = aws_iam_role.of["task"].arn
}

output "cluster" {
  description = "The ECS cluster, for `aws ecs execute-command`."
  value       = aws_ecs_cluster.sandlot.name
}

output "task_security_group" {
  description = "The tasks' security group, to which a rule for a metrics scraper can be added."
  value       = aws_security_group.tier["tasks"].id
}

output "config" {
  description = "The whole sandlot.toml that the tasks run with."
  value       = local.config
}

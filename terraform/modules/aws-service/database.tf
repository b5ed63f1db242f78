# PostgreSQL. Its password is in Secrets Manager, and never in Terraform's state.
# RDS's own managed password is not used: it changes weekly, and a task reads it only at start.

ephemeral "aws_secretsmanager_random_password" "database" {
  password_length     = 40
  exclude_punctuation = true
}

resource "aws_secretsmanager_secret" "database" {
  name_prefix = "${var.name}-database-"
}

resource "aws_secretsmanager_secret_version" "database" {
  secret_id                = aws_secretsmanager_secret.database.id
  secret_string_wo         = ephemeral.aws_secretsmanager_random_password.database.random_password
  secret_string_wo_version = var.database_password_version
}

# Read back, as an apply that is run again draws another password.
ephemeral "aws_secretsmanager_secret_version" "database" {
  secret_id  = aws_secretsmanager_secret.database.id
  version_id = aws_secretsmanager_secret_version.database.version_id
}

resource "aws_db_subnet_group" "sandlot" {
  name       = var.name
  subnet_ids = var.private_subnets
}

resource "aws_db_instance" "sandlot" {
  identifier     = var.name
  engine         = "postgres"
  engine_version = "17"
  instance_class = var.database_class
  multi_az       = var.database_standby

  db_name             = "sandlot"
  username            = "sandlot"
  password_wo         = ephemeral.aws_secretsmanager_secret_version.database.secret_string
  password_wo_version = var.database_password_version

  db_subnet_group_name   = aws_db_subnet_group.sandlot.name
  vpc_security_group_ids = [aws_security_group.tier["database"].id]

  storage_type              = "gp3"
  storage_encrypted         = true
  allocated_storage         = 20
  max_allocated_storage     = 100
  backup_retention_period   = 14
  deletion_protection       = true
  final_snapshot_identifier = "${var.name}-final"
}

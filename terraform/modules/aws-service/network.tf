# The way in: a name, a certificate and a load balancer. Each tier admits only the one before it.

locals {
  port     = 8080
  internal = length(var.public_subnets) == 0
  hops = {
    tasks    = { from = "balancer", port = local.port }
    database = { from = "tasks", port = 5432 }
  }
}

resource "aws_security_group" "tier" {
  for_each    = toset(["balancer", "tasks", "database"])
  name        = "${var.name}-${each.key}"
  description = "The ${each.key} of ${var.name}"
  vpc_id      = var.vpc_id
}

resource "aws_vpc_security_group_ingress_rule" "people" {
  for_each          = var.allowed_networks
  security_group_id = aws_security_group.tier["balancer"].id
  cidr_ipv4         = each.key
  ip_protocol       = "tcp"
  from_port         = 443
  to_port           = 443
}

resource "aws_vpc_security_group_ingress_rule" "hop" {
  for_each                     = local.hops
  security_group_id            = aws_security_group.tier[each.key].id
  referenced_security_group_id = aws_security_group.tier[each.value.from].id
  ip_protocol                  = "tcp"
  from_port                    = each.value.port
  to_port                      = each.value.port
}

resource "aws_vpc_security_group_egress_rule" "balancer" {
  security_group_id            = aws_security_group.tier["balancer"].id
  referenced_security_group_id = aws_security_group.tier["tasks"].id
  ip_protocol                  = "tcp"
  from_port                    = local.port
  to_port                      = local.port
}

# AWS in every region, the identity provider, mail, Slack and webhooks.
resource "aws_vpc_security_group_egress_rule" "tasks" {
  security_group_id = aws_security_group.tier["tasks"].id
  cidr_ipv4         = "0.0.0.0/0"
  ip_protocol       = "-1"
}

resource "aws_acm_certificate" "sandlot" {
  domain_name       = var.domain
  validation_method = "DNS"

  lifecycle {
    create_before_destroy = true
  }
}

resource "aws_route53_record" "proof" {
  zone_id = var.zone_id
  name    = one(aws_acm_certificate.sandlot.domain_validation_options).resource_record_name
  type    = "CNAME"
  records = [one(aws_acm_certificate.sandlot.domain_validation_options).resource_record_value]
  ttl     = 300
}

resource "aws_acm_certificate_validation" "sandlot" {
  certificate_arn         = aws_acm_certificate.sandlot.arn
  validation_record_fqdns = [aws_route53_record.proof.fqdn]
}

resource "aws_lb" "sandlot" {
  name                       = var.name
  internal                   = local.internal
  subnets                    = local.internal ? var.private_subnets : var.public_subnets
  security_groups            = [aws_security_group.tier["balancer"].id]
  drop_invalid_header_fields = true
  idle_timeout               = 120
}

resource "aws_lb_target_group" "sandlot" {
  name                 = var.name
  vpc_id               = var.vpc_id
  target_type          = "ip"
  protocol             = "HTTP"
  port                 = local.port
  deregistration_delay = 15

  # Not /readyz: ECS replaces a task that fails this, which would not mend a database.
  health_check {
    path              = "/healthz"
    interval          = 10
    healthy_threshold = 2
  }
}

resource "aws_lb_listener" "https" {
  load_balancer_arn = aws_lb.sandlot.arn
  protocol          = "HTTPS"
  port              = 443
  ssl_policy        = "ELBSecurityPolicy-TLS13-1-2-2021-06"
  certificate_arn   = aws_acm_certificate_validation.sandlot.certificate_arn

  default_action {
    type             = "forward"
    target_group_arn = aws_lb_target_group.sandlot.arn
  }
}

resource "aws_route53_record" "sandlot" {
  zone_id = var.zone_id
  name    = var.domain
  type    = "A"

  alias {
    name                   = aws_lb.sandlot.dns_name
    zone_id                = aws_lb.sandlot.zone_id
    evaluate_target_health = false
  }
}

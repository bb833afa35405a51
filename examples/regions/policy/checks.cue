package policy

// Every service has a health check.
services: [string]: check!: type: !="none"
